"""The package on the tiny model $SHEARS_MODEL, which writes noise."""

import os
import subprocess
import sys
import textwrap

from tiny_program import ProgramTest

import shears

# The same reply every time, of the full length.
FIXED = {"temperature": 0, "max_tokens": 12, "ignore_eos": True}
# A reply that only a cancel ends.
ENDLESS = {"max_tokens": 10**12, "ignore_eos": True}


class PackageTest(ProgramTest):
    def model(self, name=None, **options):
        model = shears.Model(name, **{"threads": 1} | options)
        self.addCleanup(model.close)
        return model

    def python(self, code, *arguments):
        """Starts another Python on the code, which has `shears` and `ENDLESS`."""
        code = f"import shears\nENDLESS = {ENDLESS}\n{textwrap.dedent(code)}"
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", code, *arguments],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def history_of(self, chat):
        """What the model has read of a chat, as `shears chat` shows it."""
        chat.save(self.folder / "shown")
        flags = ["--prompt-cache", "shown", "--prompt-cache-ro"]
        return self.shears("chat", flags, given="/history 100\n")[0]
