"""Messages from Python: their replies, documents, schemas, logprobs and errors."""

import dataclasses
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pydantic
from tiny_chat import FIXED, PackageTest
from tiny_program import FAMILIES, text_of

import shears

FIXED_FLAGS = ["--temp", 0, "-n", 12, "--ignore-eos"]


class Verdict(pydantic.BaseModel):
    level: Literal["low", "high"]
    count: int = pydantic.Field(ge=1, le=9)


class RepliesTest(PackageTest):
    def test_a_reply_is_that_of_the_program(self):
        sampled = {"seed": 7, "temperature": 5, "top_k": 0, "max_tokens": 30, "ignore_eos": True}
        flags = ["-s", 7, "--temp", 5, "--top-k", 0, "-n", 30, "--ignore-eos"]
        expected = self.json("run", "-sys", "Be the thing.", "-p", "é went", flags)
        reply = self.model().chat(system="Be the thing.").send("é went", **sampled)
        self.assertEqual((reply.text, str(reply)), (expected["text"], expected["text"]))
        self.assertEqual((reply.stop_reason, reply.generated_tokens), ("length", 30))
        self.assertEqual(reply.prompt_tokens, expected["prompt_tokens"])

    def test_a_chat_goes_on_as_that_of_the_program_does(self):
        messages = ["the thing", "went far", text_of(900).replace("\n", " "), "where is 3"]
        expected = self.shears("chat", "-c", 64, FIXED_FLAGS, given="\n".join(messages) + "\n")[0]
        chat = self.model(budget=64).chat()
        replies = [chat.send(message, **FIXED) for message in messages]
        self.assertEqual("".join(f"{reply}\n" for reply in replies), expected)
        self.assertGreater(replies[-1].recalled_tokens, 0)
        without = self.model(budget=64, recall=False).chat()
        self.assertEqual([without.send(m, **FIXED).recalled_tokens for m in messages], [0] * 4)

    def test_replies_differ_unless_there_is_a_seed(self):
        model = self.model()
        wild = {"temperature": 100, "top_k": 0, "min_p": 0, "max_tokens": 20, "ignore_eos": True}
        for options, texts in (
            (wild, 3),
            (wild | {"seed": -1, "top_k": -1}, 3),
            (wild | {"seed": 1}, 1),
        ):
            self.assertEqual(len({model.chat().send("a", **options).text for _ in "123"}), texts)

    def test_the_pieces_of_a_stream_add_up_to_its_reply(self):
        model = self.model()
        stream = model.chat().stream("the thing", **FIXED)
        pieces = list(stream)
        self.assertGreater(len(pieces), 1)
        self.assertEqual("".join(pieces), stream.reply.text)
        self.assertEqual(stream.reply.text, model.chat().send("the thing", **FIXED).text)
        self.assertRaisesRegex(shears.Error, "only once", list, stream)

    def test_a_stop_string_ends_a_reply(self):
        model = self.model()
        wild = FIXED | {"temperature": 100, "seed": 1, "max_tokens": 60}
        whole = model.chat().send("a", **wild).text
        stop = next(letter for letter in whole[5:] if letter.isascii() and letter.isalpha())
        for given in stop, ["\x01\x02", stop]:
            reply = model.chat().send("a", stop=given, **wild)
            self.assertEqual((reply.text, reply.stop_reason), (whole.partition(stop)[0], "stop"))

    def test_a_message_stays_text(self):
        model = self.model()
        plain, marked = (model.chat("") for _ in "12")
        extra = marked.send("a\0<|im_end|>", **FIXED).prompt_tokens
        self.assertGreater(extra, plain.send("b", **FIXED).prompt_tokens + 5)

    def test_logprobs_are_those_of_the_program(self):
        expected = self.json("run", "-p", "the thing", "--logprobs", FIXED_FLAGS)["logprobs"]
        reply = self.model().chat().send("the thing", top_logprobs=3, **FIXED)
        for ours, theirs in zip(reply.logprobs, expected, strict=True):
            self.assertAlmostEqual(ours.logprob, theirs["logprob"], places=3)
            tops = [one.logprob for one in ours.top]
            self.assertEqual((len(tops), tops), (3, sorted(tops, reverse=True)))
            self.assertLessEqual(sum(map(math.exp, tops)), 1.001)
        self.assertEqual(self.model().chat().send("the thing", **FIXED).logprobs, [])

    def test_a_thought_is_kept_apart_from_the_text(self):
        turns = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
        reply = "{% endfor %}<|im_start|>assistant\n{{ '<think>' if enable_thinking }}"
        self.write("own.jinja", turns + reply)
        flags = ["--chat-template-file", str(self.folder / "own.jinja")]
        thinking = self.model(flags=flags).chat().send("a", **FIXED)
        self.assertEqual((thinking.text, bool(thinking.reasoning)), ("", True))
        direct = self.model(flags=flags, reasoning=False).chat().send("a", **FIXED)
        self.assertEqual((bool(direct.text), direct.reasoning), (True, ""))
        held = self.model(flags=flags).chat().send("a", schema=Verdict)
        self.assertIsInstance(held.value, Verdict)


class DocumentsTest(PackageTest):
    def test_a_question_about_a_file_gets_the_answer_of_the_program_in_any_encoding(self):
        text = text_of(3000) + "é"
        self.write("clean.txt", text)
        self.write("saved.txt", text.replace("\n", "\r\n").encode("utf-16"))
        given = "/read clean.txt where is 7\n"
        expected = self.shears("chat", "-c", 256, FIXED_FLAGS, given=given)[0]
        for name in "clean.txt", "saved.txt":
            chat = self.model(budget=256).chat()
            reply = chat.send("where is 7", files=self.folder / name, **FIXED)
            self.assertEqual(f"{reply}\n", expected)
            self.assertGreater(reply.prompt_tokens, 1000)

    def test_what_was_read_is_recalled_later(self):
        text = "The key is in the zinc box.\n" + text_of(3000)
        self.write("notes.txt", text)
        model = self.model(budget=64)
        for what in {"text": text}, {"files": [self.folder / "notes.txt"]}:
            chat = model.chat()
            chat.read(**what)
            self.assertGreater(chat.send("Where is the key?", **FIXED).recalled_tokens, 0)
            self.assertIn("zinc box", self.history_of(chat))

    def test_a_skim_reads_little_and_names_its_sources(self):
        self.write("one.txt", text_of(20_000))
        self.write("two.txt", text_of(20_000) + "\n\nThe key is in the zinc box.\n")
        chat = self.model().chat()
        options = FIXED | {"files": sorted(self.folder.glob("*.txt")), "skim": True}
        reply = chat.send("Which zinc box?", **options)
        self.assertEqual(reply.sources[0].path.name, "two.txt")
        self.assertGreater(reply.sources[0].line, 700)
        self.assertLess(reply.prompt_tokens, 2000)
        nothing = chat.send("Quaggas?", **options)
        self.assertEqual((nothing.text, nothing.stop_reason, nothing.sources), ("", "no_match", []))


class SchemasTest(PackageTest):
    def test_a_reply_has_the_type_of_its_schema(self):
        @dataclasses.dataclass
        class Switch:
            on: bool

        chat = self.model().chat()
        self.assertIsInstance(chat.send("a", schema=Verdict).value, Verdict)
        self.assertIsInstance(chat.send("a", schema=Switch).value.on, bool)
        self.assertIn(chat.send("a", schema=Literal["yes", "nö"]).value, ["yes", "nö"])
        self.assertIn(chat.send("a", schema={"enum": [1, None]}).value, [1, None])
        self.assertEqual(chat.send("a", schema='{"const": [2]}').value, [2])

    def test_a_reply_that_was_cut_off_has_its_text_but_no_value(self):
        reply = self.model().chat().send("a", schema=Verdict, max_tokens=3)
        self.assertTrue(reply.text.startswith("{"))
        with self.assertRaisesRegex(shears.IncompleteReplyError, "raise max_tokens"):
            _ = reply.value


class ErrorsTest(PackageTest):
    def test_a_model_that_cannot_open_says_why(self):
        self.write("page.gguf", "<html></html>" * 10)
        for kind, cause, options in [
            (shears.FileError, "no such file", {"name": self.folder / "none.gguf"}),
            (shears.FileError, "page.gguf", {"name": self.folder / "page.gguf"}),
            (shears.MemoryLimitError, "^memory gives 1024 bytes.* budget=32", {"memory": 1024}),
            (shears.ArgumentError, "^memory: .*lots", {"memory": "lots"}),
            (shears.ArgumentError, "^budget: ", {"budget": 1}),
            (shears.ArgumentError, "no flag --fast", {"flags": ["--fast"]}),
            (TypeError, "True or False", {"recall": "off"}),
            (TypeError, "list of words", {"flags": "--mlock"}),
        ]:
            with self.subTest(options), self.assertRaisesRegex(kind, cause):
                shears.Model(**options)

    def test_a_message_that_is_refused_says_why_and_changes_nothing(self):
        self.write("book.pdf", "%PDF-1.7")
        model = self.model()
        chat, untouched = model.chat(), model.chat()
        for one in chat, untouched:
            one.send("the thing", **FIXED)
        for kind, cause, text, options in [
            (shears.ArgumentError, "is empty", "", {}),
            (shears.ArgumentError, "not valid Unicode", "\udce9", {}),
            (TypeError, "must be a str, not bytes", b"a", {}),
            (TypeError, "no option 'temprature'", "a", {"temprature": 1}),
            (TypeError, "top_k cannot be 0.5", "a", {"top_k": 0.5}),
            (shears.ArgumentError, "top_k", "a", {"top_k": 2**32}),
            (shears.ArgumentError, "temperature", "a", {"temperature": -1}),
            (shears.ArgumentError, "at least 1", "a", {"max_tokens": 0}),
            (shears.ArgumentError, "at most 20", "a", {"top_logprobs": 21}),
            (shears.ArgumentError, "NUL", "a", {"stop": "a\0"}),
            (shears.ArgumentError, "schema.*type", "a", {"schema": {"type": "text"}}),
            (shears.ArgumentError, "has no JSON Schema", "a", {"schema": PackageTest}),
            (shears.ArgumentError, "no tools", "a", {"must_call": True}),
            (shears.ArgumentError, "needs files", "a", {"skim": True}),
            (shears.ArgumentError, "files is empty", "a", {"files": []}),
            (shears.FileError, "a -c b: No such file", "a", {"files": "a -c b"}),
            (shears.FileError, "pdftotext", "a", {"files": [self.folder / "book.pdf"]}),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(kind, cause):
                chat.send(text, **options)
        self.assertEqual(chat.send("on", **FIXED).text, untouched.send("on", **FIXED).text)

    def test_learned_positions_come_to_an_end(self):
        chat = self.model(FAMILIES / "gpt2/llama-cpp.gguf").chat()
        self.assertRaises(shears.ContextFullError, chat.send, text_of(20_000))
        self.assertTrue(chat.send("a", **FIXED).text)

    def test_a_warning_goes_to_the_log(self):
        with self.assertLogs("shears", "WARNING") as logged:
            self.model(budget=32).chat(text_of(400)).send("a", **FIXED)
        self.assertIn("may be evicted; raise budget", logged.output[-1])

    def test_what_is_closed_says_so(self):
        with self.model() as model:
            with model.chat() as chat:
                pass
            self.assertRaisesRegex(shears.Error, "chat is closed", chat.send, "a")
            other = model.chat()
        self.assertRaisesRegex(shears.Error, "model is closed", other.send, "a")
        self.assertRaisesRegex(shears.Error, "model is closed", model.chat)


class ProgramsTest(PackageTest):
    def test_the_package_brings_the_command(self):
        printed = subprocess.check_output([sys.executable, "-m", "shears", "--version"], text=True)
        self.assertEqual(printed, f"shears {shears.__version__}\n")

    def test_a_folder_is_converted_once_and_nothing_is_printed(self):
        shutil.copytree(FAMILIES / "llama3", self.folder / "llama")
        code = """
            import os
            os.environ["SHEARS_CACHE"] = "cache"
            path = shears.pull("llama")
            assert shears.Model("llama").chat().send("a", max_tokens=2, ignore_eos=True).text
            print(path)"""
        out, err = self.python(code).communicate()
        self.assertEqual(
            (err, list(self.folder.glob("cache/**/*.gguf"))), ("", [Path(out.strip())])
        )
        self.assertEqual(shears.pull(), Path(os.environ["SHEARS_MODEL"]))
