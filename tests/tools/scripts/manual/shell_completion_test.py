"""Types at real shells on a terminal, and looks at the arguments that shears would then get."""

import os
import re
import select
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from printed_help import COMMANDS, MANUAL, flags_of, shears

ALL = "\x18*"  # Ctrl-X and a star, which each shell is told to take as "insert every match".
STAND_IN = r"""shears() { printf '\n%s' BEGIN "$@" END ''; }"""


class Typing:
    """The tests for each shell. A subclass has the words that start it and its first commands."""

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        home = Path(folder.name)
        (home / "my model.gguf").touch()
        (home / "weights").mkdir()
        (home / "weights.txt").touch()
        (home / ".setup").write_text(f"{cls.setup}\n{STAND_IN}\n")

        cls.terminal, far_end = os.openpty()
        cls.addClassCleanup(os.close, cls.terminal)
        shell = subprocess.Popen(
            cls.start,
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            cwd=home,
            env={"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "dumb", "LC_ALL": "C"},
            start_new_session=True,
        )
        os.close(far_end)
        cls.addClassCleanup(shell.wait)
        cls.addClassCleanup(shell.kill)
        cls.enter("source ./.setup; shears")

    @classmethod
    def enter(cls, line):
        os.write(cls.terminal, f"{line}\n".encode())
        shown = ""
        while not (found := re.search(r"\nBEGIN\n(.*)END\n.*ready>", shown, re.DOTALL)):
            if not select.select([cls.terminal], [], [], 60)[0]:
                raise TimeoutError(f"after {line!r} the shell shows only {shown!r}")
            shown += os.read(cls.terminal, 65536).decode().replace("\r", "")
        return found[1].splitlines()

    def offers(self, words, start=""):
        return set(self.enter(f"shears {words} {start}{ALL}")[len(words.split()) :])

    def completes(self, typed, expected):
        # Whether a folder keeps its slash is the shell's choice.
        arguments = [word.removesuffix("/") for word in self.enter(f"shears {typed}")]
        self.assertEqual(arguments, shlex.split(expected))

    def test_every_command_is_offered(self):
        self.assertEqual(self.offers(""), set(COMMANDS))
        self.completes("perp\t", "perplexity")
        self.completes("--v\t", "--version")

    def test_each_command_offers_its_own_flags(self):
        for command in COMMANDS:
            with self.subTest(command=command):
                names = {name for names, _ in flags_of(command) for name in names}
                offered = {name.removesuffix("=") for name in self.offers(command, "-")}
                self.assertEqual(offered, names | {"-h", "--help"})

    def test_the_choices_are_those_that_a_refusal_lists(self):
        checked = set()
        for command in COMMANDS:
            for names, value in flags_of(command):
                if not re.match(r"NAME|TYPE|KIND|FORMAT|WHEN|\w+\|", value):
                    continue
                if names[-1] in ("--alias", "--profile"):  # They refuse no name.
                    continue
                with self.subTest(command=command, flag=names[0]):
                    refusal = shears(command, names[0], "nonsense").stderr.splitlines()[0]
                    listed = re.search(r"(?:[\w.-]+(?:, | or | and ))+[\w.-]+$", refusal)[0]
                    choices = set(re.split(", | or | and ", listed))
                    self.assertEqual(self.offers(f"{command} {names[0]}"), choices)
                    checked.add(names[-1])
        self.assertLessEqual({"--policy", "--task", "--chat-template", "--ask"}, checked)

    def test_a_choice_is_completed_wherever_it_stands(self):
        self.completes(
            "run --mlock --policy sc\t--no-rep\t", "run --mlock --policy scissorhands --no-repack"
        )
        self.completes("run --policy=w\t", "run --policy=window")
        self.completes("eval --facts names,ph\t", "eval --facts names,phrases")
        self.completes("run --profile un\t", "run --profile uniform")

    def test_paths_are_completed_only_where_one_belongs(self):
        self.completes("run -m my\t", "run -m 'my model.gguf'")
        self.completes("run --model=my\t", "run '--model=my model.gguf'")
        self.completes("run --profile my\t", "run --profile 'my model.gguf'")
        self.completes("inspect --json my\t", "inspect --json 'my model.gguf'")
        self.completes("convert w\t", "convert weights")
        self.completes("run -p my\t", "run -p my")
        self.completes("bench -o m\t", "bench -o md")
        self.completes("nonsense my\t", "nonsense my")


class BashTest(Typing, unittest.TestCase):
    start = ("bash", "--norc", "-i")
    setup = f"""PS1='ready>'
        bind '"\\C-x*": insert-completions'
        source {shlex.quote(str(MANUAL / "shears.bash"))}"""


@unittest.skipUnless(shutil.which("zsh"), "it needs zsh, which tools/test.sh installs")
class ZshTest(Typing, unittest.TestCase):
    start = ("zsh", "--no-rcs", "-i")
    setup = f"""PS1='ready>'
        fpath=({shlex.quote(str(MANUAL))} $fpath)
        autoload compinit && compinit -u -D
        zstyle ':completion:*' list-grouped false
        insert_all() {{ _main_complete; compstate[insert]=all; }}
        zle -C insert-all complete-word insert_all
        bindkey -e '^X*' insert-all"""
