"""Runs the commands that the README and the task pages show, and checks the messages they quote.

An `sh` or `python` block is run unless one of these comments stands directly before it:

    <!-- needs a device -->   The paragraph before it must name the device or the Pi.
    <!-- run by PATH -->      The script at PATH must contain each of the block's commands.
"""

import ast
import contextlib
import itertools
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import unittest
from dataclasses import dataclass
from pathlib import Path

import hub
from tiny_program import FAMILIES, ProgramTest

ROOT = Path(__file__).resolve().parents[2]
HOW_TO = ROOT / "docs/how-to"
PAGES = [ROOT / "README.md", ROOT / "docs/python.md", *sorted(HOW_TO.glob("*.md"))]


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    code: str
    mark: str
    paragraph: str
    """The visible text just before it."""

    @property
    def is_run(self):
        return self.language in ("sh", "python") and not self.mark


def blocks_of(page):
    text = page.read_text()
    fenced = r"(?ms)(?:<!-- ([^\n]*) -->\s*)?^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\2$"
    for found in re.finditer(fenced, text):
        line = text.count("\n", 0, found.start(2)) + 1
        yield Block(
            place=f"{page.relative_to(ROOT)}:{line}",
            language=found[3].strip(),
            code=textwrap.dedent(found[4]),
            mark=found[1] or "",
            paragraph=text[: found.start()].rstrip().rpartition("\n\n")[2],
        )


def commands_in(code):
    """Each on one line, with single spaces, and without a comment or a leading sudo."""
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in code.replace("\\\n", " ").splitlines())
    return [" ".join(line.split()).removeprefix("sudo ") for line in lines if line.strip()]


def literals_in(path):
    """Literals that are split over lines are joined, and a NUL stands between the others."""
    source = path.read_text()
    if path.suffix == ".py":
        return "\0".join(python_literals(ast.parse(source)))
    comment = r"#[^\n]*" if path.suffix == ".cmake" else r"//[^\n]*|/\*.*?\*/|'(?:\\.|[^'])'"
    literal = r'R"\((.*?)\)"|"((?:\\.|[^"\\])*)"'
    text, end = "", 0
    for found in re.finditer(f"(?s){comment}|{literal}", source):
        if found.lastindex:
            is_adjacent = re.fullmatch(r"\s*(PRI\w+\s*)?", source[end : found.start()])
            text += ("" if is_adjacent else "\0") + (found[1] or found[2] or "").replace('\\"', '"')
            end = found.end()
    return text


def python_literals(node):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # A docstring.
        for child in ast.iter_child_nodes(node):
            yield from python_literals(child)


def is_in_literals(fragment, literals):
    """An ellipsis matches a printf conversion, or a break between two literals."""
    variable = r"(?:%[\d.*]*[a-z]*|\0)+"
    return bool(re.search(variable.join(map(re.escape, fragment.split("…"))), literals))


def name_of_test(page):
    return "test_" + page.stem.lower().replace("-", "_")


class MarksTest(unittest.TestCase):
    def blocks(self):
        blocks = [block for page in PAGES for block in blocks_of(page)]
        self.assertGreater(len(blocks), len(PAGES))
        return blocks

    def test_each_block_has_a_language(self):
        # Under these names, a block of commands would be neither run nor marked.
        aliases = "bash", "console", "shell", "zsh", "py", "pycon", "python3"
        for block in self.blocks():
            with self.subTest(block.place):
                self.assertRegex(block.language, r"^[a-z]+\d?$")
                self.assertNotIn(block.language, aliases, "use sh or python")

    def test_each_page_is_run(self):
        names = unittest.defaultTestLoader.getTestCaseNames(CommandsTest)
        self.assertCountEqual(names, map(name_of_test, PAGES))

    def test_each_block_that_is_not_run_says_why(self):
        for block in self.blocks():
            if block.is_run or block.language not in ("sh", "python"):
                continue
            with self.subTest(block.place):
                if block.mark == "needs a device":
                    self.assertRegex(block.paragraph, r"\b(device|Pi)\b")
                    continue
                self.assertRegex(block.mark, r"^run by \S+$")
                script = (ROOT / block.mark.removeprefix("run by ")).read_text()
                known = "\n".join(commands_in(script))
                self.assertEqual([c for c in commands_in(block.code) if c not in known], [])

    def test_no_block_that_is_run_opens_a_server_to_the_network(self):
        for block in self.blocks():
            if block.is_run:
                self.assertNotRegex(block.code, r"--host[ =](?!127\.0\.0\.1\b)", block.place)

    def test_each_quoted_message_is_in_the_source(self):
        sources = [
            path
            for folder in ("runtime", "tools")
            for path in (ROOT / folder).rglob("*")
            if path.suffix in (".cpp", ".h", ".py", ".cmake")
        ]
        literals = "\n".join(map(literals_in, sources))
        self.assertFalse(is_in_literals("the budget is cut … which is as far back", literals))
        cells = re.findall(r"(?m)^\| (?!Message \|)(.*?) \|", (HOW_TO / "errors.md").read_text())
        self.assertTrue(cells)
        for cell in cells:
            with self.subTest(cell):
                self.assertRegex(cell, r"^`[^`]+`$")
                self.assertTrue(is_in_literals(cell.strip("`"), literals))


NOTES = """\
Notes of the product meeting on 12 January

Tom reported that the payment page still fails on older phones, and needs six more weeks.
It was decided to move the launch to March.
Priya objected, because the advertising has already been paid for.
Lena will tell the customers about the new date on Friday.
"""

PUMP = """\
Garden pump: care and maintenance

Unplug the pump before you open it. Replace the filter every 90 days.
Drain the pump before the first frost, and store it indoors.
"""


def book():
    """About 2,700 tokens, so that the default cache evicts some."""
    people = "The miller", "Old Thomas", "The doctor", "A fisherman", "The baker's wife"
    deeds = (
        "walked along the river and counted the boats",
        "mended the fence behind the orchard",
        "wrote a long letter to a cousin in the city",
        "carried a basket of apples to the market",
        "watched the clouds gather over the hills",
        "argued with the carter about the price of hay",
        "sat by the fire and told stories of the sea",
    )
    times = "at dawn", "before supper", "on Sunday", "after the storm"
    parts = zip(*map(itertools.cycle, (people, deeds, times)), strict=False)
    sentences = (" ".join(part) + "." for part in parts)
    paragraphs = [" ".join(itertools.islice(sentences, 6)) for _ in range(32)]
    paragraphs[0] = "This is the story of the village of Eldham, in the year of the great flood."
    paragraphs[9] = "That night, the ring was hidden under the third stair. Martha told nobody."
    paragraphs[20] = "The key to the cellar was found by Captain Reed, who had come home at last."
    return "\n\n".join(paragraphs) + "\n"


# Each interpreter reads the names of blocks, and answers with a line for each block that succeeds.
# A block's output goes to NAME.out, and its standard input is empty.
BASH = """
set -euo pipefail
while read -r how_to_block; do
  source "$how_to_block" </dev/null >"$how_to_block.out" 2>&1
  echo
done
"""
PYTHON = """
def run_blocks():
    import os, pathlib
    names, answers = os.fdopen(os.dup(0)), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for name in map(str.strip, names):
        with open(f"{name}.out", "w") as out:
            os.dup2(out.fileno(), 1)
            os.dup2(out.fileno(), 2)
        exec(compile(pathlib.Path(name).read_text(), name, "exec"), globals())
        os.write(answers, b"\\n")
run_blocks()
"""
INTERPRETERS = {"sh": ["bash", "-c", BASH], "python": [sys.executable, "-u", "-c", PYTHON]}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def on_port(code, port):
    code = re.sub(r"\b8080\b", str(port), code)
    return re.sub(r"\bshears serve\b(?!(?:\\\n|.)*--port)", rf"\g<0> --port {port}", code)


def kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class CommandsTest(ProgramTest):
    """Each test runs the page that it is named for."""

    @classmethod
    def setUpClass(cls):
        cls.program = Path(os.environ["SHEARS_PROGRAM"]).absolute()
        cls.small_model = hub.pull(cls.program, "HuggingFaceTB/SmolLM2-135M-Instruct")
        hub.pull(cls.program, "HuggingFaceTB/SmolLM2-360M-Instruct")
        hub.pull(cls.program, "ibm-granite/granite-4.0-350m")

    def setUp(self):
        super().setUp()
        self.home = self.folder / "home"
        (self.home / "manuals").mkdir(parents=True)
        self.write("home/notes.txt", NOTES)
        self.write("home/book.txt", book())
        self.write("home/manuals/pump.txt", PUMP)
        # A copy, since a page that wrote to a link would change the model cache.
        shutil.copyfile(self.small_model, self.home / "model.gguf")

        # A link would take Python out of its virtual environment.
        (self.folder / "bin").mkdir()
        self.write("bin/python3", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        (self.folder / "bin/python3").chmod(0o755)
        path = f"{self.program.parent}:{self.folder / 'bin'}:{os.environ['PATH']}"
        self.environment = {**os.environ, "PATH": path}
        for name in "SHEARS_MODEL", "SHEARS_API_KEY":
            self.environment.pop(name, None)

    def interpreter(self, language):
        process = subprocess.Popen(
            INTERPRETERS[language],
            cwd=self.home,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(kill_group, process)
        return process

    def run_page(self):
        (page,) = (page for page in PAGES if name_of_test(page) == self._testMethodName)
        interpreters = {language: self.interpreter(language) for language in INTERPRETERS}
        port = free_port()
        self.outputs = {}
        for number, block in enumerate(block for block in blocks_of(page) if block.is_run):
            self.write(f"block{number}", on_port(block.code, port))
            process = interpreters[block.language]
            process.stdin.write(f"{self.folder}/block{number}\n".encode())
            has_succeeded = process.stdout.readline()
            output = self.outputs[block] = self.read(f"block{number}.out").decode(errors="replace")
            print(f"\n--- {block.place}\n{output}", end="", flush=True)
            self.assertTrue(has_succeeded, f"{block.place} failed:\n{block.code}\n{output}")
        self.assertTrue(self.outputs)
        for language in "python", "sh":
            interpreters[language].stdin.close()
            self.assertEqual(interpreters[language].wait(), 0)

    def output_of(self, code):
        """Of the one block that contains `code`."""
        outputs = [output for block, output in self.outputs.items() if code in block.code]
        self.assertEqual(len(outputs), 1, code)
        return outputs[0]

    def expect(self, code, *patterns):
        for pattern in patterns:
            self.assertRegex(self.output_of(code), pattern)

    def test_readme(self):
        self.run_page()

    def test_python(self):
        self.run_page()

    def test_run_a_model(self):
        shutil.copytree(FAMILIES / "qwen3", self.home / "my-model")
        self.run_page()
        self.expect("capital of France", "Paris", "Rome")
        self.expect("shears inspect", r"\AShears can run it\.\n\Z")
        self.expect("shears convert", r"wrote my-model\.gguf \(q4_0")
        self.expect("shears bench", r"\| prompt \| +128", r"\| decode \| +32")
        self.expect("shears template", r"<\|im_start\|>user\nHi")
        self.expect("-sys", "Ada")
        self.expect("shears calibrate", "calibrated up to 512 tokens", r"\(calibrated\)")

    def test_choose_a_budget(self):
        self.run_page()
        self.expect("plan\n", "Peak memory, at most", "Weights", "KV cache", "Nothing is lost up")
        self.expect("plan --memory", r"Peak memory, at most +512\.0 MiB")
        self.expect("--kv-memory", r"KV cache +8\.0 MiB", "Nothing is lost up to 2048 tokens")
        self.expect("--parallel", r"Peak memory, at most +(1\.0 GiB|102\d\.\d MiB)")
        self.expect("shears run", "Paris", r"memory 512\.0 MiB.* 0 evicted")
        cases = r"-c \d+: Perplexity .* KL ([\d.]+); the same likeliest token"
        losses = [float(kl) for kl in re.findall(cases, self.output_of("shears perplexity"))]
        self.assertEqual(len(losses), 3)
        self.assertEqual(losses, sorted(losses))

    def test_long_documents(self):
        self.run_page()
        self.expect("--skim", "third stair", r"book\.txt:\d+")
        self.expect("-f book.txt --temp 0 -n 32 \\", "third stair", "Reed", r"[1-9]\d* evicted")
        self.expect("--prompt-cache", "third stair", r"Reed.*\n\[read \d\d? tokens")
        self.expect("--summarize", r"(?s)Eldham.*\n\n.*\n\n")
        self.expect("/read", "March", "Priya")

    def test_connect_a_client(self):
        self.run_page()
        self.expect("capital of France", "Paris")
        self.expect("import OpenAI", "Rome")
        self.expect("import ollama", "Madrid")
        self.expect("get_weather", "snow")
        self.expect("SHEARS_API_KEY", r'(?s)"ok".*invalid_api_key.*granite-4\.0-350m')

    def test_from_llama_cpp(self):
        self.run_page()
        self.expect("capital of France", "Paris")
        self.expect("-c 256", "third stair", r"[1-9]\d* evicted")
        self.expect("--policy none", " 0 evicted")

    def test_raspberry_pi(self):
        (self.home / "model.gguf").unlink()
        self.run_page()
        self.expect("shears pull", r"model\.gguf", "Peak memory, at most")
        self.expect("--parallel 1", "Peak memory, at most")
        self.expect("shears run", "Paris")

    def test_errors(self):
        self.run_page()
        shown = next(block for block in blocks_of(HOW_TO / "errors.md") if block.language == "text")
        self.assertEqual(self.output_of("missing.gguf"), shown.code)


if __name__ == "__main__":
    unittest.main()
