#!/usr/bin/env python3
"""Writes the man page and the completions for bash and zsh from what the program's --help prints.

Example:
  tools/make_manual.py build/manual qemu-aarch64 build/aarch64/shears
"""

import argparse
from pathlib import Path

from scripts.manual import bash, man_page, zsh
from scripts.manual.help_text import HelpError, read_program


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="gets shears.1, shears.bash and _shears")
    parser.add_argument("program", nargs=argparse.PARSER, help="the words that start shears")
    arguments = parser.parse_args()
    try:
        program = read_program(arguments.program)
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for name, writer in {"shears.1": man_page, "shears.bash": bash, "_shears": zsh}.items():
            (arguments.folder / name).write_text(writer.write(program), encoding="utf-8")
    except (HelpError, OSError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
