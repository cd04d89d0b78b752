"""Reads the program's commands and flags back from its help, as the program prints it."""

import re
import shlex
import subprocess
from dataclasses import dataclass

SECTION = re.compile(r"(.+):\n(  (?:-|\S+  ).*(?:\n .*)*)")
FLAG = re.compile(r"  (?:(-[^\s,]+(?:, -[^\s,]+)*) )?(\S*)\s+(\S.*)", re.DOTALL)
# "What to evict: a, b or c", once the remarks in brackets are gone.
CHOICES = re.compile(r"(?:^|: )((?:[\w.-]+(?:, | or ))+[\w.-]+)( or a file .*)?$")


class HelpError(Exception):
    pass


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]  # Empty for a positional argument.
    value: str  # Such as FILE, or N,... for a list. Empty for a switch.
    help: str

    @property
    def bare_help(self) -> str:
        return re.sub(r" \([^)]*\)", "", self.help)

    @property
    def choices(self) -> list[str]:
        if "|" in self.value:
            return self.value.split("|")
        found = CHOICES.search(self.bare_help)
        return re.split(", | or ", found[1]) if found and self.value else []

    @property
    def is_list(self) -> bool:
        return self.value.endswith(",...")

    @property
    def takes_file(self) -> bool:
        return self.value.strip("[]") in ("FILE", "MODEL", "SCHEMA") or " or a file " in self.help

    @property
    def takes_folder(self) -> bool:
        return self.value in ("DIR", "FOLDER")


# Every command takes it, and none lists it.
HELP = Flag(("-h", "--help"), "", "Print the help")


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    usage: str
    description: str  # Its examples are indented.
    sections: list[tuple[str, list[Flag]]]

    @property
    def flags(self) -> list[Flag]:
        return [flag for _, flags in self.sections for flag in flags] + [HELP]


@dataclass(frozen=True)
class Program:
    version: str
    description: str
    commands: list[Command]


def parse_flag(entry: str) -> Flag:
    found = FLAG.fullmatch(entry)
    if found is None:
        raise HelpError(f"expected a flag and its help, and found {entry!r}")
    names = tuple(found[1].split(", ")) if found[1] else ()
    text = " ".join(found[3].split())
    if "--threads" in names:
        # The help counts the cores of the machine that builds, and -1 those of the one that runs.
        text = re.sub(r"\(default: \d+\)", "(default: -1)", text)
    return Flag(names, found[2], text)


def parse_command(name: str, summary: str, text: str) -> Command:
    usage, *paragraphs = text.rstrip("\n").split("\n\n")
    sections: list[tuple[str, list[Flag]]] = []
    while paragraphs and (found := SECTION.fullmatch(paragraphs[-1])):
        entries = re.split(r"\n(?=  \S)", found[2])
        sections.insert(0, (found[1], [parse_flag(entry) for entry in entries]))
        paragraphs.pop()
    description = "\n\n".join(paragraphs)
    if not usage.startswith("Usage: ") or not sections or "\n  -" in description:
        raise HelpError(f"the help of {name} is not a usage, a description and sections of flags")
    return Command(name, summary, usage.removeprefix("Usage: "), description, sections)


def read_program(start: list[str]) -> Program:
    def ask(*arguments: str) -> str:
        words = [*start, *arguments]
        result = subprocess.run(words, stdout=subprocess.PIPE, encoding="utf-8", check=False)
        if result.returncode != 0:
            raise HelpError(f"{shlex.join(words)} exited with {result.returncode}")
        return result.stdout

    overview = ask("--help")
    commands = [
        parse_command(name, summary, ask(name, "--help"))
        for name, summary in re.findall(r"^  (\S+) +(.+)", overview, re.MULTILINE)
    ]
    if not commands:
        raise HelpError(f"{shlex.join(start)} --help lists no command")
    return Program(ask("--version").strip(), overview.partition("\n")[0], commands)
