"""Writes shears(1). A flag that commands share is described under the first of them."""

from collections.abc import Iterator
from itertools import groupby

from scripts.manual.help_text import Command, Flag, Program

# Else groff may set these as typographic marks, which no shell takes.
ESCAPES = str.maketrans(
    {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
)

OPENING = r""".TH SHEARS 1 "" "{version}" "User Commands"
.nh
.ad l
.SH NAME
shears \- run language models on the CPU, in fixed memory
.SH SYNOPSIS
.B shears
.I COMMAND
[options]
.br
.B shears
.RI [ COMMAND ]
.B \-\-help
.br
.B shears \-\-version
.SH DESCRIPTION
{description}
Results go to standard output, and all else to standard error.
.SH COMMANDS"""

CLOSING = r""".SH EXIT STATUS
0 for success, 1 for bad input or a failure, 2 for wrong usage and 130 after Ctrl\-C.
.SH SEE ALSO
The full manual starts at
.IR share/doc/shears/README.md ,
under the prefix of this installation."""


def escaped(text: str) -> str:
    return (r"\&" if text.startswith(".") else "") + text.translate(ESCAPES)


def bold(text: str) -> str:
    return rf"\fB{escaped(text)}\fR"


def label(flag: Flag) -> str:
    value = rf"\fI{escaped(flag.value)}\fR" if flag.value else ""
    return f"{', '.join(map(bold, flag.names))} {value}".strip()


def describe(description: str) -> Iterator[str]:
    for paragraph in description.split("\n\n"):
        for is_example, lines in groupby(paragraph.split("\n"), lambda line: line.startswith(" ")):
            yield ".PP"
            if is_example:
                # Filled, since a narrow terminal would otherwise break a long one anywhere.
                yield ".RS 6"
                yield from (f".ti -4\n{escaped(line.strip())}" for line in lines)
                yield ".RE"
            else:
                yield from map(escaped, lines)


def list_flags(command: Command, homes: dict[Flag, str]) -> Iterator[str]:
    """`homes` has the command under which each flag so far was described, and gets the new ones."""
    for title, flags in command.sections:
        yield f".SS {escaped(title)}"
        for home, run in groupby(flags, lambda flag: homes.get(flag) if flag.names else None):
            if home is not None:
                yield ".TP"
                yield ", ".join(bold(flag.names[-1]) for flag in run)
                yield f"As for {bold(home)}"
                continue
            for flag in run:
                homes[flag] = command.name
                yield from (".TP", label(flag), escaped(flag.help))


def write(program: Program) -> str:
    lines = [OPENING.format(version=program.version, description=escaped(program.description))]
    for command in program.commands:
        lines += [".TP 12", bold(command.name), escaped(command.summary)]
    homes: dict[Flag, str] = {}
    for command in program.commands:
        lines += [f".SH SHEARS {escaped(command.name.upper())}", bold(command.usage)]
        lines += describe(command.description)
        lines += list_flags(command, homes)
    return "\n".join([*lines, CLOSING, ""])
