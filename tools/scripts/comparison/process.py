"""Runs a program to its end."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from typing import NamedTuple


class CompareError(Exception):
    """A program failed, or its output cannot be compared."""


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
            raise CompareError(f"cannot run {shown}: {error.strerror}") from error
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        printed, complained = (file.read().decode(errors="replace") for file in (out, err))
    if child.returncode != 0 and not may_fail:
        raise CompareError(f"{shown} ended with status {child.returncode}:\n{complained[-2000:]}")
    return Output(printed, complained, usage.ru_maxrss * 1024)
