"""Finds a peer's fastest settings for each case, once."""

import itertools
import json
import shlex
import sys
from pathlib import Path

from scripts.comparison.programs import Case, Program
from scripts.script import ScriptError

VERSION = 1
# By a flag and its long name.
CHOICES = {
    ("-fa", "--flash-attn"): ("0", "1"),
    ("-rtr", "--run-time-repack"): ("0", "1"),
    ("-thp", "--transparent-huge-pages"): ("0", "1"),
    ("-ctk", "--cache-type-k"): ("f16", "q8_0"),
    ("-ctv", "--cache-type-v"): ("f16", "q8_0"),
}
# Timings are noisy, so this many of the fastest are timed again.
FINALISTS = 2


def candidates(peer: Program) -> list[list[str]]:
    """Every combination of the flags that the peer has and its command leaves open."""
    settings = [
        [(names[0], value) for value in values]
        for names, values in CHOICES.items()
        if names[0] in peer.known_flags and set(names).isdisjoint(peer.words)
    ]
    return [list(itertools.chain(*chosen)) for chosen in itertools.product(*settings)]


def find_fastest(peer: Program, case: Case) -> list[str]:
    def speed(words: list[str]) -> float:
        print(f"{peer.name}, {case.label()}: trying {shlex.join(words)}", file=sys.stderr)
        return peer.with_words(words).measure(case).speed

    timed = []
    errors = []
    for words in candidates(peer):
        try:
            timed.append((speed(words), words))
        except ScriptError as error:  # Such as quantized values without flash attention.
            print(f"warning: passed over, since {error}", file=sys.stderr)
            errors.append(error)
    if not timed:
        raise errors[0]
    finalists = sorted(timed, reverse=True)[:FINALISTS]
    return max((first + speed(words), words) for first, words in finalists)[1]


class Tuning:
    """The settings found so far, by the command that they were found for, kept in a file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._settings: dict[str, str] = {}
        if not path.exists():
            self._save()
        try:
            stored = json.loads(path.read_text(encoding="utf-8-sig"))
            if stored["version"] != VERSION:
                raise ValueError(f"its version is {stored['version']}, not {VERSION}")
            self._settings = {key: str(value) for key, value in stored["settings"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ScriptError(f"{path} is not a file of settings: {error}") from error

    def at_its_best(self, peer: Program, case: Case) -> Program:
        key = shlex.join(peer.command(case))
        if key not in self._settings:
            self._settings[key] = " ".join(find_fastest(peer, case))
            self._save()
        return peer.with_words(self._settings[key].split())

    def _save(self) -> None:
        part = self._path.with_name(f"{self._path.name}.part")
        part.write_text(json.dumps({"version": VERSION, "settings": self._settings}, indent=2))
        part.replace(self._path)
