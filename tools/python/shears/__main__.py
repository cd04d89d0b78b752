"""The shears command, which replaces Python with the program that the package holds."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).with_name("bin") / "shears"
    os.execv(program, ["shears", *sys.argv[1:]])


if __name__ == "__main__":
    main()
