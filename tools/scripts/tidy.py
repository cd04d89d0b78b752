#!/usr/bin/env python3
"""Runs clang-tidy on C++ files, in a fraction of the time that a run for each would take.

clang-tidy spends most of a run on the standard headers. So files that are compiled alike are
joined and checked as one. If such a batch is not clean, the files that may be the cause are checked
alone, and only that verdict counts.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CONFIG = Path(__file__).parents[2] / ".clang-tidy"
BATCH_FILES = 40

# The static analyzer's deep mode would take longer than all else in the tests together.
EXTRA_FLAGS = ["-Wno-unknown-warning-option", "-Xclang", "-analyzer-config"]
EXTRA_FLAGS += ["-Xclang", "mode=shallow"]

# In formatted code, a line that starts in the first column declares a name in a namespace.
DECLARED_NAME = re.compile(
    r"^(?!\s|namespace|using namespace|TEST_|//|#|}).*?([\w:]+)(?:\(|\[| ?\{| =| :|;)", re.M
)

# Clang refuses these.
GCC_FLAGS = ("-fno-schedule-insns", "-fvect-cost-model", "-mfp16-format")
# Files may be joined though they differ in these: the batch gets those of all its files.
LOOSE_FLAGS = ("-D", "-O", "-fPIC", "-fvisibility")

Command = tuple[str, ...]  # A compiler and its flags, with no file.


@dataclass
class Batch:
    command: Command
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def read_commands(builds: list[Path]) -> dict[Path, Command]:
    """Gives each file the command of the first build that compiles it."""
    commands: dict[Path, Command] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            words = [w for w in shlex.split(entry["command"]) if not w.startswith(GCC_FLAGS)]
            commands.setdefault(Path(entry["file"]).resolve(), tuple(words[: words.index("-o")]))
    return commands


def strict_part(command: Command) -> Command:
    return tuple(word for word in command if not word.startswith(LOOSE_FLAGS))


def make_batches(commands: dict[Path, Command]) -> list[Batch]:
    """Keeps files apart that declare the same name."""
    batches: list[Batch] = []
    for file, command in sorted(commands.items()):
        names = set(DECLARED_NAME.findall(file.read_text()))
        for batch in batches:
            is_alike = strict_part(batch.command) == strict_part(command)
            if is_alike and len(batch.files) < BATCH_FILES and batch.names.isdisjoint(names):
                break
        else:
            batch = Batch(command)
            batches.append(batch)
        batch.command += tuple(word for word in command if word not in batch.command)
        batch.files.append(file)
        batch.names |= names
    return sorted(batches, key=lambda batch: -len(batch.files))


def complaints(tidy: str, file: Path, command: Command) -> str:
    with tempfile.TemporaryDirectory() as build:
        entry = {"directory": build, "file": str(file), "arguments": [*command, str(file)]}
        Path(build, "compile_commands.json").write_text(json.dumps([entry]))
        extra = [f"--extra-arg={flag}" for flag in EXTRA_FLAGS]
        words = [tidy, "--quiet", f"--config-file={CONFIG}", "-p", build, *extra, str(file)]
        done = subprocess.run(words, capture_output=True, text=True, errors="replace")
    return "" if done.returncode == 0 else f"{done.stdout}{done.stderr}{file} is not clean\n"


def suspects(tidy: str, batch: Batch) -> list[Path]:
    """The files that must be checked alone."""
    if len(batch.files) == 1:
        return batch.files
    lines = [(file, line) for file in batch.files for line in file.read_text().split("\n")]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        print(*(line for _, line in lines), sep="\n", file=joined, flush=True)
        # One file's local name may be another's global one.
        found = complaints(tidy, Path(joined.name), (*batch.command, "-Wno-shadow"))
    if not found:
        return []
    errors = [line for line in found.splitlines() if "error: " in line]
    places = [re.match(rf"{re.escape(joined.name)}:(\d+):", error) for error in errors]
    files = sorted({lines[int(place[1]) - 1][0] for place in places if place})
    if not files or not all(places) or "clang-diagnostic-error" in found:
        files = batch.files
    reasons = "\n".join(errors)
    print(f"Checking {len(files)} files alone, after:\n{reasons[:2000]}", flush=True)
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("-p", "--build", action="append", required=True, type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("--tidy", default="clang-tidy", help="the program to run")
    options = parser.parse_args()

    known = read_commands(options.build)
    files = [file.resolve() for file in options.files]
    for file in sorted(set(files) - set(known)):
        print(f"Skipped: clang-tidy on {file}, which none of these builds compiles")
    commands = {file: known[file] for file in files if file in known}
    batches = make_batches(commands)

    with ThreadPoolExecutor(options.jobs) as pool:
        lists = pool.map(lambda batch: suspects(options.tidy, batch), batches)
        alone = [file for each in lists for file in each]
        found = "".join(pool.map(lambda f: complaints(options.tidy, f, commands[f]), alone))
    print(f"{found}clang-tidy checked {len(commands)} files, {len(alone)} of them alone")
    sys.exit(1 if found else 0)


if __name__ == "__main__":
    main()
