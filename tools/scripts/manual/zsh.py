"""Writes the completion for zsh."""

import re
import shlex
from collections.abc import Iterator

from scripts.manual.help_text import Command, Flag, Program

SCRIPT = """#compdef shears
# Completion of shears for zsh, written by tools/make_manual.py.

local -a subcommands=(
@COMMANDS@
)

if ((CURRENT == 2)); then
  if [[ $PREFIX == -* ]]; then
    compadd -- --help --version
  else
    _describe command subcommands
  fi
  return
fi

shift words
((CURRENT--))
case $words[1] in
@FLAGS@
  *) return 1 ;;
esac
"""


def action(flag: Flag) -> str:
    choices = " ".join(flag.choices)
    if flag.takes_file:
        return f"{{compadd {choices} || _files}}" if choices else "_files"
    if flag.takes_folder:
        return "_files -/"
    if choices:
        return f"_sequence compadd - {choices}" if flag.is_list else f"({choices})"
    return " "


def specs(flag: Flag) -> Iterator[str]:
    """For _arguments. The help does not mark the flags that may repeat, so here all may."""
    value = f":{flag.value}:{action(flag)}" if flag.value else ""
    if not flag.names:
        yield value
    summary = re.sub(r"[][\\:]", r"\\\g<0>", flag.bare_help.partition(". ")[0])
    for name in flag.names:
        joins = "=" if value and name.startswith("--") else ""
        yield f"*{name}{joins}[{summary}]{value}"


def flags_case(command: Command) -> str:
    words = [shlex.quote(spec) for flag in command.flags for spec in specs(flag)]
    return " \\\n    ".join([f"  {command.name}) _arguments", *words]) + " ;;"


def write(program: Program) -> str:
    commands = [f"  {shlex.quote(f'{each.name}:{each.summary}')}" for each in program.commands]
    return SCRIPT.replace("@COMMANDS@", "\n".join(commands)).replace(
        "@FLAGS@", "\n".join(map(flags_case, program.commands))
    )
