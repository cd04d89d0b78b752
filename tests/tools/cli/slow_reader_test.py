"""A reader of standard output that does not keep up."""

import fcntl
import json
import os
import select
import signal
import subprocess
import time

from tiny_program import ProgramTest, text_of, wait_until


class SlowReaderTest(ProgramTest):
    def fill_a_pipe(self, blocking):
        """Gives a tokenize whose output is full, and the reader's end."""
        self.write("text", text_of(20_000))
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(writer, blocking)
        command = [os.environ["SHEARS_PROGRAM"], "tokenize", "-f", self.folder / "text"]
        process = self.enterContext(subprocess.Popen(command, stdout=writer))
        self.addCleanup(process.kill)
        wait_until(lambda: not select.select([], [writer], [], 0)[1])
        os.close(writer)
        time.sleep(0.2)  # A pipe that counts as full still takes the rest of its last page.
        return process, self.enterContext(os.fdopen(reader))

    def test_output_that_does_not_block_is_waited_for(self):
        process, output = self.fill_a_pipe(blocking=False)
        self.assertGreater(len(json.load(output)), 5000)
        self.assertEqual(process.wait(), 0)

    def test_a_signal_ends_the_wait(self):
        for blocking in (True, False):
            process, _ = self.fill_a_pipe(blocking)
            process.send_signal(signal.SIGTERM)
            self.assertEqual(process.wait(), 130)
