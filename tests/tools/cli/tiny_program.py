"""The program $SHEARS_PROGRAM on the tiny model $SHEARS_MODEL, for tests that converse with it."""

import json
import os
import re
import resource
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

FAMILIES = Path(__file__).parents[2] / "fixtures/families"
PATIENCE_SECONDS = 600


def text_of(size):
    return "".join(f"the thing went {i} miles\n" for i in range(size // 20 + 1))[:size]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"the condition did not hold within {seconds} seconds")
        time.sleep(0.002)


def fill_disk():
    """For `preexec_fn`: no file can grow beyond a kilobyte."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        signal.signal(signal.SIGALRM, lambda *_: self.fail("it hangs"))
        signal.alarm(PATIENCE_SECONDS)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup the program would ignore it.

    def start(self, *arguments, threads=1, **options):
        """An argument that is a list stands for its items."""
        words = [str(w) for a in arguments for w in (a if isinstance(a, list) else [a])]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [os.environ["SHEARS_PROGRAM"], *words, *(["-t", str(threads)] if threads else [])]
        process = subprocess.Popen(command, cwd=self.folder, **pipes | options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def shears(self, *arguments, given="", status=0, **options):
        """Gives its standard output and its standard error."""
        process = self.start(*arguments, **options)
        out, err = process.communicate(given.encode() if isinstance(given, str) else given)
        self.assertEqual(process.returncode, status, err)
        return out.decode(), err.decode()

    def json(self, *arguments, **options):
        return json.loads(self.shears(*arguments, "--json", **options)[0])

    def write(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.folder / name).read_bytes()

    def identity(self, name):
        """It changes when the file is written, even with the same bytes."""
        status = (self.folder / name).stat()
        return status.st_ino, status.st_mtime_ns

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def peak_bytes(self, process):
        if not os.environ["SHEARS_UNSANITIZED"]:
            self.skipTest("a sanitizer takes memory of its own")
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def send(process, text):
    process.stdin.write(text.encode() if isinstance(text, str) else text)
    process.stdin.flush()
