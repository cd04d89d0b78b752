"""The program's commands and flags, found without the generator's code, and the files it wrote."""

import os
import re
import subprocess
from pathlib import Path

PROGRAM = Path(os.environ["SHEARS_PROGRAM"])
MANUAL = PROGRAM.parent / "manual"
ROOT = Path(__file__).parents[4]
MAIN = (ROOT / "tools/main.cpp").read_text()
COMMANDS = sorted(name.lower() for name in re.findall(r"&k(\w+)Command", MAIN))


def shears(*arguments):
    return subprocess.run(
        [PROGRAM, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )


def flags_of(command):
    """Each as its names and the name of its value."""
    labels = re.findall(r"^  (-(?:\S+, )*\S+) (\S*)", shears(command, "--help").stdout, re.M)
    assert labels, command
    return [(names.split(", "), value) for names, value in labels]
