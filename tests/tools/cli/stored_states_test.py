"""States that outlive the release and the settings that saved them.

The notes of the stored ones hold hashes, which must never change.
"""

import os
import re

from tiny_program import FAMILIES, ProgramTest, text_of

FIXTURES = FAMILIES.parent
FLAGS = ["-m", FIXTURES / "converted-gemma3.gguf", "-sys", "Be brief", "-n", 4, "--prompt-cache-ro"]

# These are the flags of make_v1.sh.
STATES = FIXTURES / "states"
MODEL = ["-m", FAMILIES / "smollm3/llama-cpp.gguf"]
SAVED_WITH = [*MODEL, "--chat-template", "raw", "-sys", "Be", "-s", 1, "-n", 4]
PROFILE = ["--profile", STATES / "smollm3-v1.profile"]
CACHE = ["--prompt-cache", "state"]


class StoredStatesTest(ProgramTest):
    def test_a_prompt_of_version_1_is_not_read_again(self):
        self.write("text", "the thing went 1 mile, and then it went 2 miles more.\n")
        state = ["-c", 64, "--prompt-cache", FIXTURES / "run-v1.state"]
        result = self.json("run", FLAGS, state, "-f", "text", "-p", "How far?")
        self.assertEqual(result["cached_tokens"], 35)

    def test_a_chat_of_version_1_resumes_with_its_pins(self):
        state = ["-c", 128, "--prompt-cache", FIXTURES / "chat-v1.state"]
        out, _ = self.shears("chat", FLAGS, state, given="/stats\nGo on\n")
        self.assertIn("26 tokens, 0 evicted, 17 pinned", out)

    def check_version_1(self, name: str, run: list, chat: list, evicted: tuple[int, int]) -> None:
        """`evicted` is what release 0.1.0 gave when it resumed the run and the chat."""
        self.write("state", (STATES / f"run-{name}-v1.state").read_bytes())
        asked = ["-f", STATES / "text.txt", "-p", "How far?"]
        for threads in (1, 3):
            result = self.json("run", SAVED_WITH, run, CACHE, asked, threads=threads)
            self.assertEqual(result["cached_tokens"], 216)
            self.assertLessEqual(result["evicted"], evicted[0])

        self.write("state", (STATES / f"chat-{name}-v1.state").read_bytes())
        # From the second time on, it is the state as this release saved it again.
        for threads in (1, 3, 1):
            out, err = self.shears(
                "chat", SAVED_WITH, chat, CACHE, given="/stats\n/save", threads=threads
            )
            self.assertIn(f"247 tokens, {evicted[1]} evicted, 8 pinned", out)
            self.assertNotIn("cut down", err)
        self.assertEqual(self.read("state")[8], 2)
        self.assertEqual(self.files(), ["state"])

    def test_version_1_loses_nothing_under_the_flags_that_saved_it(self) -> None:
        self.check_version_1("profile", [*PROFILE, "-c", 64], [*PROFILE, "-c", 64], (192, 192))
        size = ["--kv-memory", "10K"]
        self.check_version_1("kv-memory", [*PROFILE, *size], size, (172, 192))

    def test_nor_under_a_limit_on_the_whole_process(self) -> None:
        if not os.environ["SHEARS_UNSANITIZED"]:
            self.skipTest("a sanitizer's gaps take part of the limit")
        self.check_version_1("memory", ["--memory", 15583000], ["--memory", 19794000], (176, 160))

        # That holds for every limit only while an equal cache takes no more than it did then.
        # These are what the smallest took.
        for command, released in ((["run", "-p", "hi"], 15550272), (["chat"], 19785280)):
            self.shears(command, SAVED_WITH, "--memory", released)


class OtherSettingsTest(ProgramTest):
    def chat(self, given: str, *more: object, status: int = 0, threads: int = 1) -> str:
        out, self.err = self.shears(
            "chat", SAVED_WITH, CACHE, *more, given=given, status=status, threads=threads
        )
        return out

    def evicted(self, given: str, *more: object, threads: int = 1) -> int:
        out = self.chat(given + "/stats\n", *more, threads=threads)
        return int(re.findall(r"(\d+) evicted", out)[-1])

    def test_a_chat_goes_on_whole_under_other_threads_chunks_profiles_and_larger_budgets(
        self,
    ) -> None:
        self.chat("", "--memory", "1M", "-c", 64, status=1)
        least = int(re.findall(r"needs (\d+) bytes", self.err)[0])
        limit = ["--memory", least + 1_000_000, "-c", 64]
        evicted = self.evicted(text_of(400) + "\n", limit, threads=2)
        self.assertGreater(evicted, 0)
        saved = self.read("state")
        expected = self.chat("more\n", limit, threads=2)
        for more, threads in (([], 1), (["-b", 64], 2), (["-b", 3], 3)):
            self.write("state", saved)
            self.assertEqual(self.chat("more\n", limit, more, threads=threads), expected)

        for more in ([*PROFILE, "-c", 64], ["--profile", "late", "-c", 112], ["-c", 128], []):
            with self.subTest(more):
                self.write("state", saved)
                self.assertEqual(self.evicted("", more), evicted)
                self.assertNotIn("cut down", self.err)
        self.assertEqual(self.evicted("more\n", "-c", 128), evicted)
        self.assertEqual(self.files(), ["state"])

    def test_a_chat_that_is_cut_down_says_so_and_its_original_is_kept(self) -> None:
        self.chat(text_of(400), "-c", 128)
        original = self.read("state")
        self.chat("more\n", "-c", 96, "--prompt-cache-ro")
        self.assertIn("state is cut down", self.err)
        self.assertEqual((self.files(), self.read("state")), (["state"], original))

        self.chat("more\nand more\n", "-c", 96, "--save-every", 0)
        self.assertIn("kept as state.original\n", self.err)
        self.chat("more\n", "-c", 96)
        self.assertNotIn("cut down", self.err)
        second = self.read("state")
        self.chat("/save ./state\n", "-c", 96, "-ctk", "q4")
        self.assertIn("kept as ./state.original.2\n", self.err)
        self.assertEqual(self.files(), ["state", "state.original", "state.original.2"])
        self.assertEqual(self.read("state.original"), original)
        self.assertEqual(self.read("state.original.2"), second)
        self.assertEqual((self.folder / "state.original").stat().st_mode & 0o777, 0o600)

    def test_pins_in_heads_that_were_raised_beside_windows_are_resumed_again(self) -> None:
        model = ["-m", FAMILIES / "gemma3/llama-cpp.gguf", "--chat-template", "chatml", "-n", 4]
        for budget, lines in (
            (400, "/pin abc\nhello there my friend how are you\n"),
            (64, "/pin y\n"),
            (64, "more\n"),
        ):
            self.shears("chat", model, CACHE, "-c", budget, given=lines)

    def test_pins_that_cannot_fit_are_refused_by_name(self) -> None:
        self.chat("/pin " + "x" * 40, "-c", 128)
        saved = self.identity("state")
        self.chat("more\n", "-c", 64, status=1)
        self.assertRegex(self.err, r"error: state: .*\d+ pinned tokens; this cache can pin 38")
        self.assertEqual(self.identity("state"), saved)

    def test_a_prompt_is_cut_down_too_and_one_that_does_not_serve_shapes_no_cache(self) -> None:
        run = ["run", *SAVED_WITH]
        self.shears(run, CACHE, "-c", 128, "-ctk", "f16", given=text_of(400))
        original = self.read("state")
        err = self.shears(run, CACHE, "-c", 64, given=text_of(500))[1]
        self.assertRegex(err, "(?s)state is cut down.*kept as state.original")
        self.assertEqual(self.read("state.original"), original)

        self.write("state", original)
        plain = self.json(run, given="other")
        self.assertEqual(self.json(run, CACHE, given="other")["kv_bytes"], plain["kv_bytes"])
