"""States as run and chat first saved them. Their notes hold hashes, which must never change."""

from tiny_program import FAMILIES, ProgramTest

FIXTURES = FAMILIES.parent
FLAGS = ["-m", FIXTURES / "converted-gemma3.gguf", "-sys", "Be brief", "-n", 4, "--prompt-cache-ro"]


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
