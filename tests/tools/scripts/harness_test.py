"""The tests' own helpers can fail, and tools/test.sh lists every kind of skip."""

import http.server
import os
import subprocess
import sys
import threading
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[3]
sys.path.insert(0, str(ROOT / "tests/tools/cli"))
from tiny_program import wait_until  # noqa: E402

SKIPPING = """
import unittest

@unittest.skipUnless(False, "it needs zsh")
class Decorated(unittest.TestCase):
    def test_a(self): pass
    def test_b(self): pass

class Plain(unittest.TestCase):
    def test_c(self): self.skipTest("it can't be measured")
    def test_d(self): pass

print("SKIPPED: a printed reason", flush=True)
unittest.main(verbosity=2)
"""


class HarnessTest(unittest.TestCase):
    def failed_pull(self, status: int) -> subprocess.CompletedProcess[str]:
        """Runs hub.py on a program that always fails, beside a hub that gives this status."""

        class Hub(http.server.BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(status)
                self.end_headers()

        with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
            threading.Thread(target=hub.handle_request, daemon=True).start()
            endpoint = f"http://127.0.0.1:{hub.server_port}"
            changes = {"HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
            words = [sys.executable, str(ROOT / "tests/real/hub.py"), "false"]
            return subprocess.run(words, env=os.environ | changes, capture_output=True, text=True)

    def test_a_broken_downloader_fails_and_only_a_refusing_hub_skips(self) -> None:
        broken = self.failed_pull(200)
        self.assertEqual(broken.returncode, 1)
        self.assertIn("The hub answers, but shears pull failed", broken.stderr)
        refused = self.failed_pull(503)
        self.assertEqual(refused.returncode, 77)
        self.assertRegex(refused.stderr, "^SKIPPED: .*503")

    def test_a_wait_has_a_deadline(self) -> None:
        with self.assertRaisesRegex(AssertionError, "within 0.01 seconds"):
            wait_until(lambda: False, seconds=0.01)

    def test_each_reason_for_a_skip_is_listed_once(self) -> None:
        ran = subprocess.run([sys.executable, "-c", SKIPPING], capture_output=True, text=True)
        listed = subprocess.check_output(
            ["bash", "-c", 'source "$0" && list_skips test', ROOT / "tools/scripts/common.sh"],
            input=f"3/9 Test: demo\n{ran.stdout}{ran.stderr}",
            text=True,
        )
        reasons = ["a printed reason", "it needs zsh", "it can't be measured"]
        self.assertEqual(listed.splitlines(), [f"demo (test): {reason}" for reason in reasons])


if __name__ == "__main__":
    unittest.main()
