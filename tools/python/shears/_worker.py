"""The thread that makes all of one engine's calls.

OpenMP keeps a team of threads for each thread that calls it, so an engine needs one caller that no
other library shares. It also leaves the main thread free to receive Ctrl-C.
"""

import logging
import os
import queue
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from ctypes import byref
from typing import Any, Generic, TypeVar

from . import _library
from ._errors import Error

T = TypeVar("T")

_log = logging.getLogger("shears")


def _report(_context: object, kind: int, text: bytes) -> None:
    if kind != _library.NOTICE_PROGRESS:
        level = logging.WARNING if kind == _library.NOTICE_WARNING else logging.INFO
        _log.log(level, "%s", _library.in_pythons_words(text))
    elif sys.stderr is not None and sys.stderr.isatty():
        line = text.decode()[: shutil.get_terminal_size().columns - 1]
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


_ON_NOTICE = _library.OnNotice(_report)


class Job(Generic[T]):
    """Work for the thread, which is given a pointer to the observer of its calls.

    `put` gets the pieces of any reply if it `has_pieces`, and None when the job has ended. Submit a
    job within a `try` that cancels it, so that Ctrl-C cannot come between the two.
    """

    def __init__(
        self,
        work: Callable[[object], T],
        put: Callable[[str | None], None] = lambda _: None,
        has_pieces: bool = False,
    ) -> None:
        self._work = work
        self._put = put
        self._errors: list[Exception] = []
        self._observer = _library.Observer(on_notice=_ON_NOTICE)
        if has_pieces:
            self._observer.on_text = _library.OnText(
                lambda _context, text, length: put(_library.text_at(text, length))
            )

    def run(self) -> None:
        try:
            self._value = self._work(byref(self._observer))
        except Exception as error:
            self._errors.append(error.with_traceback(None))
        del self._work  # It holds the chat, which must be free to go once the caller goes on.
        self._put(None)

    def cancel(self) -> None:
        """It returns at once, and does nothing to a job that has ended."""
        _library.functions.shears_observer_cancel(byref(self._observer))

    def result(self) -> T:
        """The error is given up, since a cycle through its traceback would keep the model alive."""
        if self._errors:
            raise self._errors.pop()
        return self._value


class Pieces:
    """What a job puts, for a thread that waits for it."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.put = self._queue.put

    def __iter__(self) -> Iterator[str]:
        # A wait without a limit would miss a Ctrl-C that came just before it, or to another thread.
        while True:
            try:
                piece = self._queue.get(timeout=0.1)
            except queue.Empty:
                continue
            if piece is None:
                return
            yield piece


class Worker:
    """Runs jobs one after another, in the order in which any threads submit them."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Job[Any] | None] = queue.SimpleQueue()
        self._current: Job[Any] | None = None
        self._is_closed = False
        self._lock = threading.RLock()  # The garbage collector may submit a job at any point.
        self._process = os.getpid()
        self._clean_up: Callable[[], object] = lambda: None
        self._thread = threading.Thread(target=self._serve, name="shears", daemon=True)
        self._thread.start()

    def submit(self, job: Job[Any]) -> None:
        if os.getpid() != self._process:
            raise Error("a model does not survive fork(); open it in the process that uses it")
        with self._lock:
            if self._is_closed:
                raise Error("the model is closed")
            self._jobs.put(job)

    def run(self, work: Callable[[object], T]) -> T:
        pieces = Pieces()
        job = Job(work, pieces.put)
        try:
            self.submit(job)
            list(pieces)
        finally:
            job.cancel()
        return job.result()

    def close(self, clean_up: Callable[[], object] = lambda: None) -> None:
        """Cancels all jobs, and ends the thread with `clean_up`."""
        if os.getpid() != self._process:
            return
        with self._lock:
            self._is_closed = True
            self._clean_up = clean_up
            self._jobs.put(None)
        if (job := self._current) is not None:
            job.cancel()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            self._current = job
            if self._is_closed:
                job.cancel()
            job.run()
            self._current = job = None
        self._clean_up()
