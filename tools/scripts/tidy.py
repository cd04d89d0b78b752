#!/usr/bin/env python3
"""Runs clang-tidy on C++ files, in a fraction of the time that a run for each would take.

clang-tidy spends most of a run on the standard headers, so the files of several of the build's
units are checked as one. Their texts are joined, since some checks pass over an included file.
"""

import argparse
import functools
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIG = ROOT / ".clang-tidy"
BATCH_BYTES = 500_000

# The static analyzer's deep mode would take longer than all else in the tests together.
EXTRA_FLAGS = ["-Wno-unknown-warning-option", "-Xclang", "-analyzer-config"]
EXTRA_FLAGS += ["-Xclang", "mode=shallow"]

# In formatted code, a line that starts in the first column declares a name in a namespace.
DECLARED_NAME = re.compile(
    r"^(?!\s|namespace|using|static_assert|TEST_|//|#|}).*?([\w:]+)(?:\(|\[| ?\{| =| :|;)", re.M
)
DECLARED_TYPE = re.compile(
    r"^(?:(?:struct|class|enum class) (?=[^;]*\{)|using (?!namespace)(?:\w+::)*)(\w+)", re.M
)

PRECOMPILED_HEADER = re.compile(r" -include \S+_pch\S*")
# Clang refuses these flags of GCC's.
GCC_FLAGS = ("-fno-schedule-insns", "-frename-reg", "-fvect-cost", "-mfp16-format", "-moverride")
# Units may be joined though they differ in these: the batch gets those of all its units.
LOOSE_FLAGS = ("-D", "-O", "-W", "-fPIC", "-fvisibility")


@dataclass
class Unit:
    command: list[str]  # A compiler and its flags, with no file.
    files: list[Path]

    def text(self) -> str:
        return "".join(file.read_text() for file in self.files)

    def strict_flags(self) -> list[str]:
        return [word for word in self.command if not word.startswith(LOOSE_FLAGS)]


def read_units(builds: list[Path], wanted: set[Path]) -> list[Unit]:
    """Puts each wanted file into the first unit that compiles it."""
    units = []
    left = set(wanted)
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            source = Path(entry["file"])
            names = [str(source)]
            if source.parent.name == "Unity":
                names = re.findall(r'#include "(.*)"', source.read_text())
            files = [file for name in names if (file := Path(name).resolve()) in left]
            left -= set(files)
            words = shlex.split(PRECOMPILED_HEADER.sub("", entry["command"]))
            if files:
                units.append(Unit(words[: words.index("-o")], files))
    for file in sorted(left):
        print(f"SKIPPED: the lint of {file}, which none of these builds compiles")
    return units


@functools.cache
def headers_of(file: Path) -> frozenset[Path]:
    """Those of the project that it includes, directly or not."""
    named = [ROOT / name for name in re.findall(r'^#include "(.*)"', file.read_text(), re.M)]
    direct = [header for header in named if header.exists()]
    return frozenset(direct).union(*map(headers_of, direct))


class Names:
    """What a unit declares in its own files, and in its headers."""

    def __init__(self, unit: Unit) -> None:
        headers = frozenset[Path]().union(*map(headers_of, unit.files))
        self.shared = {name for h in headers for name in DECLARED_NAME.findall(h.read_text())}
        self.private = set(DECLARED_NAME.findall(unit.text())) - self.shared
        if "DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN" in unit.text():
            self.private.add("main")
        files = [*unit.files, *sorted(headers)]
        self.types = {name: f for f in files for name in DECLARED_TYPE.findall(f.read_text())}

    def agree_with(self, other: "Names") -> bool:
        return (
            self.private.isdisjoint(other.private | other.shared)
            and other.private.isdisjoint(self.shared)
            and all(other.types.get(name, file) == file for name, file in self.types.items())
        )


def make_batches(units: list[Unit]) -> list[list[Unit]]:
    """Keeps units apart in which one name means two things. The largest batch comes first."""
    names = {id(unit): Names(unit) for unit in units}

    def size(batch: list[Unit]) -> int:
        return sum(len(unit.text()) for unit in batch)

    batches: list[list[Unit]] = []
    for unit in units:
        for batch in batches:
            if (
                batch[0].strict_flags() == unit.strict_flags()
                and size([*batch, unit]) <= BATCH_BYTES
                and all(names[id(unit)].agree_with(names[id(other)]) for other in batch)
            ):
                batch.append(unit)
                break
        else:
            batches.append([unit])
    return sorted(batches, key=size, reverse=True)


def complaints(words: list[str]) -> str:
    done = subprocess.run(words, capture_output=True, text=True, errors="replace")
    return done.stdout + done.stderr + f"{words[0]} failed\n" if done.returncode else ""


def check_joined(tidy: list[str], batch: list[Unit]) -> str:
    files = [file for unit in batch for file in unit.files]
    places = [f"{f}:{n}" for f in files for n in range(1, f.read_text().count("\n") + 1)]
    command = list(batch[0].command)
    for unit in batch[1:]:
        # One unit's local name may be another's global one.
        command += [word for word in unit.command if word not in command] + ["-Wno-shadow"]
    command = [word for word in command if not word.startswith(GCC_FLAGS)]
    with tempfile.TemporaryDirectory() as build:
        joined = Path(build, "joined" + files[0].suffix)
        joined.write_text("".join(unit.text() for unit in batch))
        arguments = [*command, *EXTRA_FLAGS, str(joined)]
        entry = {"directory": build, "file": str(joined), "arguments": arguments}
        Path(build, "compile_commands.json").write_text(json.dumps([entry]))
        found = complaints([*tidy, "--quiet", f"--config-file={CONFIG}", "-p", build, str(joined)])
    return re.sub(rf"{re.escape(str(joined))}:(\d+)", lambda m: places[int(m[1]) - 1], found)


def check_batch(tidy: list[str], batch: list[Unit]) -> str:
    found = check_joined(tidy, batch)
    if len(batch) == 1 or "[clang-diagnostic-error]" not in found:
        return found
    clash = "\n".join([line for line in found.splitlines() if "error: " in line][:3])
    print(f"Checking {len(batch)} units apart, after:\n{clash}", flush=True)
    return "".join(check_joined(tidy, [unit]) for unit in batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("-p", "--build", action="append", required=True, type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("--tidy", default="clang-tidy", help="the program to run")
    parser.add_argument("--includes", action="store_true", help="only compile each file alone")
    parser.add_argument("--analyze", action="store_true", help="run the static analyzer too")
    options = parser.parse_args()
    tidy = [options.tidy] if options.analyze else [options.tidy, "--checks=-clang-analyzer-*"]

    units = read_units(options.build, {file.resolve() for file in options.files})
    alone = [[*unit.command, "-fsyntax-only", str(file)] for unit in units for file in unit.files]
    with ThreadPoolExecutor(options.jobs) as pool:
        if options.includes:
            found = "".join(pool.map(complaints, alone))
        else:
            found = "".join(pool.map(lambda b: check_batch(tidy, b), make_batches(units)))
    print(f"{found}Checked {len(alone)} files")
    sys.exit(1 if found else 0)


if __name__ == "__main__":
    main()
