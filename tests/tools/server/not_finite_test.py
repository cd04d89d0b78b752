"""With a NaN in one token's embedding, only what reads that token fails."""

import json
import os
import subprocess
from pathlib import Path

from server import ServerTest, asking, text_in, turn

BAD = "a ~ b"
FLAGS = ["-m", "damaged.gguf", "-n", 24, "--temp", 0, "--ignore-eos"]


class NotFiniteTest(ServerTest):
    def setUp(self):
        super().setUp()
        tokenize = [os.environ["SHEARS_PROGRAM"], "tokenize", "-p", "~"]
        token = json.loads(subprocess.check_output(tokenize))[-1]
        writer = Path(os.environ["SHEARS_MODEL"]).with_name("write_tiny_model")
        subprocess.run([writer, self.folder / "damaged.gguf", str(token)], check=True)

    def test_the_server_fails_only_that_request(self):
        good, bad = (asking([turn("system", "Be brief."), turn("user", u)]) for u in ("a", BAD))
        for slots in 1, 2:
            server = self.serve(FLAGS, "-np", slots)
            expected = text_in(server.complete(good))
            for _ in range(2):
                self.assertIn("NaN", self.check_error(server.post(bad), 500, "internal_error"))
                self.assertEqual(text_in(server.complete(good)), expected)

    def test_clear_cures_a_chat(self):
        expected = self.shears("chat", FLAGS, "-sys", "Be brief.", given="a\n")[0]
        out, err = self.shears(
            "chat", FLAGS, "-sys", "Be brief.", given=f"{BAD}\n/clear\na\n", status=1
        )
        self.assertEqual(out, expected)
        self.assertIn("Use /clear or /load to continue", err)

    def test_a_ruined_state_replaces_no_good_one(self):
        for command, good, bad in ("chat", "a\n", f"{BAD}\n"), ("run", "a b", f"a b {BAD} " * 9):
            self.shears(command, FLAGS, "--prompt-cache", command, given=good)
            saved = self.read(command)
            self.shears(command, FLAGS, "--prompt-cache", command, given=bad, status=1)
            self.assertEqual(self.read(command), saved)

    def test_only_that_line_fails(self):
        out = self.shears("run", "--lines", FLAGS, given=f"a\n{BAD}\na\n")[0]
        first, second, third = map(json.loads, out.splitlines())
        self.assertEqual((second["stop_reason"], first["stop_reason"]), ("error", "length"))
        self.assertIn("NaN", second["error"])
        self.assertEqual(first["text"], third["text"])
