"""A benchmark program, and one measurement by it."""

import json
import math
import re
import shlex
import statistics
from dataclasses import dataclass, replace
from typing import NamedTuple

from scripts.script import ScriptError, run

# Programs warm up in different ways, and some hardly do. So a case of up to this many tokens is
# repeated once more, and its first time is not counted.
SHORT_TOKENS = 2048


class Case(NamedTuple):
    """Either `prompt` or `generated` is zero."""

    model: str
    prompt: int
    generated: int
    depth: int

    def label(self) -> str:
        parts = [("prompt", self.prompt), ("decode", self.generated), ("at depth", self.depth)]
        return " ".join(f"{name} {count}" for name, count in parts if count)


class Measurement(NamedTuple):
    speed: float  # Tokens a second.
    peak_bytes: int
    share: float | None  # Of the machine's limit, if the program gives it.


@dataclass(frozen=True)
class Program:
    name: str
    words: tuple[str, ...]  # The whole command but the case.
    repetitions: int
    warms_up: bool = True
    known_flags: frozenset[str] = frozenset()

    def with_known_flags(self) -> "Program":
        # Some end with an error after their help.
        output = run([*self.words, "--help"], may_fail=True)
        flags = re.findall(r"^ +(-[a-z]+)\b", output.out + output.err, re.MULTILINE)
        return replace(self, known_flags=frozenset(flags))

    def with_words(self, words: list[str]) -> "Program":
        return replace(self, words=(*self.words, *words))

    def command(self, case: Case) -> list[str]:
        work = f"-p {case.prompt} -n {case.generated}"
        if self._decodes_after_a_prompt(case):
            work = f"-p 0 -n 0 -gp {case.depth},{case.generated}"
        elif case.depth and self._lacks_depths():
            raise ScriptError(f"{self.name} has no -d, so give --no-deep-prompts")
        elif case.depth:
            work += f" -d {case.depth}"
        work += f" -r {self.repetitions + self._warm_ups(case)}"
        return [*self.words, *work.split(), "-o", "json", "-m", case.model]

    def measure(self, case: Case) -> Measurement:
        """Runs the case in a process of its own, so that the memory is that case's."""
        command = self.command(case)
        shown = shlex.join(command)
        output = run(command)
        try:
            rows = json.loads(re.sub(r"^=.*$", "", output.out, flags=re.MULTILINE))  # Log lines.
            done = [(row["n_prompt"], row["n_gen"], row.get("n_depth", 0)) for row in rows]
            speeds = [statistics.fmean(row["samples_ts"][self._warm_ups(case) :]) for row in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise ScriptError(f"{shown} did not print llama-bench's JSON: {error!r}") from error

        if len(rows) > 1:
            raise ScriptError(f"{shown} measured several cases; give each setting its own --peer")
        if not speeds or not 0 < speeds[0] < math.inf:
            raise ScriptError(f"{shown} gave no speed")
        asked = (case.depth, case.generated, 0) if self._decodes_after_a_prompt(case) else case[1:]
        if done[0] != asked:
            raise ScriptError(f"{shown} measured '{Case(case.model, *done[0]).label()}'")
        share = rows[0].get("bandwidth_share" if case.generated else "multiply_add_share")
        return Measurement(speeds[0], output.peak_bytes, share)

    def _warm_ups(self, case: Case) -> int:
        return int(self.warms_up and case.prompt + case.generated + case.depth <= SHORT_TOKENS)

    def _lacks_depths(self) -> bool:
        """ik_llama.cpp has no -d, but can time decoding after a prompt."""
        return self.known_flags & {"-d", "-gp"} == {"-gp"}

    def _decodes_after_a_prompt(self, case: Case) -> bool:
        return bool(case.depth and case.generated) and self._lacks_depths()
