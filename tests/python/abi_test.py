"""Runs the programs that were written against earlier releases of the package."""

import os
import subprocess
import sys
from pathlib import Path

from tiny_program import ProgramTest


class ReleasesTest(ProgramTest):
    def test_a_program_of_release_0_2_still_runs(self):
        program = Path(__file__).parents[1] / "abi/0.2/every_name.py"
        subprocess.run(
            [sys.executable, program, os.environ["SHEARS_MODEL"], self.folder], check=True
        )
