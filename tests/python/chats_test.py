"""Several chats in one model's memory, and chats in files."""

import ctypes
import mmap
import os
import re
from pathlib import Path
from unittest import mock

from tiny_chat import FIXED, PackageTest
from tiny_program import FAMILIES, text_of

import shears


def resident_bytes():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def page_in_libraries():
    """The turn that first needs a page of code or of a Unicode table depends on the model's noise,
    and so on the CPU."""
    maps = Path("/proc/self/maps").read_text()
    for start, end in re.findall(r"^(\w+)-(\w+) r.* /.*\.so[.\d]*$", maps, re.MULTILINE):
        for page in range(int(start, 16), int(end, 16), mmap.PAGESIZE):
            ctypes.string_at(page, 1)


def open_files_in(folder):
    return sum(link.resolve().is_relative_to(folder) for link in Path("/proc/self/fd").iterdir())


class ChatsTest(PackageTest):
    def test_chats_that_take_turns_reply_as_each_would_alone(self):
        self.enterContext(mock.patch.dict(os.environ, TMPDIR=str(self.folder)))

        def converse(chats):
            replies = [[] for _ in chats]
            for turn in range(4):
                for mine, (name, chat) in zip(replies, chats, strict=True):
                    mine.append(chat.send(f"{name} {text_of(60 * turn)}", **FIXED).text)
            return replies

        names = "the", "thing", "went"
        alone = [converse([(name, self.model(budget=64).chat(name))])[0] for name in names]
        self.assertEqual(len({tuple(replies) for replies in alone}), 3)
        for parallel, files in (1, 2), (2, 1), (3, 0):
            model = self.model(budget=64, resident_chats=parallel)
            chats = [(name, model.chat(name)) for name in names]
            self.assertEqual(converse(chats), alone)
            self.assertEqual((self.files(), open_files_in(self.folder)), ([], files))
            model.close()
            self.assertEqual(open_files_in(self.folder), 0)

    def test_a_chat_that_was_dropped_needs_no_file_and_one_that_cannot_be_moved_is_kept(self):
        self.enterContext(mock.patch.dict(os.environ, TMPDIR=str(self.folder / "none")))
        model = self.model()
        for _ in range(3):
            chat = model.chat()
            chat.send("the thing", **FIXED)
        with self.assertRaisesRegex(shears.FileError, "idle chat.*TMPDIR"):
            model.chat().send("a")
        self.assertIn("user: the thing", self.history_of(chat))

    def test_a_saved_chat_goes_on_alike_in_another_model_and_in_the_program(self):
        chat = self.model(budget=64).chat("Be the thing.")
        chat.send(text_of(600), **FIXED)
        chat.save(self.folder / "state")
        expected = chat.send("where is 3", **FIXED).text
        resumed = self.model(budget=64).chat("Be the thing.")
        with self.assertNoLogs("shears"):
            resumed.load(self.folder / "state")
        self.assertEqual(resumed.send("where is 3", **FIXED).text, expected)
        flags = ["-c", 64, "--temp", 0, "-n", 12, "--ignore-eos", "--prompt-cache", "state"]
        shown = self.shears("chat", "-sys", "Be the thing.", flags, given="where is 3\n")[0]
        self.assertEqual(shown, expected + "\n")

        with self.assertLogs("shears", "WARNING") as logged:
            self.model(budget=64).chat("Be another.").load(self.folder / "state")
        self.assertIn("another system prompt", logged.output[0])

    def test_an_empty_chat_saves_nothing_of_another(self):
        model = self.model()
        model.chat().send("the secret", **FIXED)
        model.chat("Be the thing.").save(self.folder / "state")
        loaded = model.chat("Be the thing.")
        loaded.load(self.folder / "state")
        loaded.send("a", **FIXED)
        self.assertRegex(self.history_of(loaded), "^system: Be the thing.\nuser: a\n")

    def test_a_file_that_is_refused_changes_nothing(self):
        other = self.model(FAMILIES / "llama3/llama-cpp.gguf").chat()
        other.save(self.folder / "other")
        self.write("junk", "junk" * 20)
        chat = self.model().chat()
        chat.send("the thing", **FIXED)
        for name, cause in ("other", "model"), ("junk", "not a saved state"), ("none", "No such"):
            with self.assertRaisesRegex(shears.FileError, cause):
                chat.load(self.folder / name)
        self.assertRaisesRegex(shears.FileError, "cannot save", chat.save, self.folder / "a/b")
        self.assertIn("user: the thing", self.history_of(chat))

    def test_a_limit_holds_and_memory_is_flat_over_200_turns(self):
        before = resident_bytes()
        model = self.model(memory="40M")
        self.assertLessEqual(model.memory_bytes, 40 << 20)
        chat = model.chat()

        def converse(turns):
            for turn in range(turns):
                message = f"the thing went {turn} miles"
                list(chat.stream(message, top_logprobs=2, **FIXED))
                chat.send(message, schema={"enum": [turn]})
            return resident_bytes()

        self.assertLess(converse(20) - before, model.memory_bytes)
        page_in_libraries()
        ctypes.CDLL(None).malloc_trim(0)  # Free pages of the heap would hide a small leak.
        warm = resident_bytes()
        self.assertLess(converse(100) - warm, 128 << 10)

    def test_a_model_that_is_dropped_gives_its_memory_and_its_thread_back(self):
        code = """
            import gc, threading
            gc.disable()
            model = shears.Model(threads=1)
            model.chat().send("a", max_tokens=1)
            try:
                model.chat().send("")
            except shears.Error:
                pass
            del model
            for thread in threading.enumerate()[1:]:
                thread.join()"""
        self.assertEqual(self.python(code).communicate(), ("", ""))
