"""What the measuring scripts share: their command line, and running a program to its end."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class ScriptError(Exception):
    """A program failed, or its input or output cannot be used."""


class Output(NamedTuple):
    out: str
    err: str
    peak_bytes: int  # Of resident memory. It is never below this interpreter's own.


def run(command: Sequence[str], may_fail: bool = False) -> Output:
    shown = shlex.join(command)
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        except OSError as error:
            raise ScriptError(f"cannot run {shown}: {error.strerror}") from error
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        printed, complained = (file.read().decode(errors="replace") for file in (out, err))
    if child.returncode != 0 and not may_fail:
        raise ScriptError(f"{shown} ended with status {child.returncode}:\n{complained[-2000:]}")
    return Output(printed, complained, usage.ru_maxrss * 1024)


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    built = Path(__file__).parents[2] / "build/release/shears"
    parser.add_argument(
        "--shears", default=str(built), help="the shears program (default: the release build)"
    )
    return parser


@contextmanager
def exit_on_failure() -> Iterator[None]:
    try:
        yield
    except (ScriptError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
