"""Getting a model, and opening it."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from ctypes import byref, c_char_p, c_void_p
from pathlib import Path

from . import _library
from ._chat import Chat
from ._library import PathLike, c_path, c_strings, call
from ._worker import Worker


def pull(name: PathLike | None = None) -> Path:
    """Gives the path of a model's GGUF file, after downloading or converting it if needed."""
    path, worker = c_char_p(), Worker()
    given = None if name is None else c_path(name)
    try:
        worker.run(lambda observer: call("pull", given, observer, byref(path)))
        return Path(os.fsdecode(path.value or b""))
    finally:
        worker.close(lambda: _library.functions.shears_free(path))


class Model:
    """A model with its engine, which takes all of its memory when it is made.

    Any thread may use it and its chats. Their calls take turns.
    """

    memory_bytes: int
    """A bound on the resident memory that the model adds to the process."""

    def __init__(
        self,
        name: PathLike | None = None,
        *,
        memory: int | str | None = None,
        budget: int | None = None,
        threads: int | None = None,
        history: int | None = None,
        recall: bool = True,
        reasoning: bool = True,
        resident_chats: int | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        """
        Args:
            name: A GGUF file, a Hugging Face folder or a name on the hub, as for `shears run -m`.
                The default is $SHEARS_MODEL, or else SmolLM2-360M-Instruct.
            memory: A limit on `memory_bytes`, such as "512M". The model takes the largest KV cache
                that fits.
            budget: The size of a chat's KV cache, in slots for each KV head (default: 1024).
            threads: The default is one for each core.
            history: The number of token ids that a chat keeps to recall from (default: 262144).
            recall: Whether evicted passages that match a message are read again.
            reasoning: Whether a model that can think before it answers does so.
            resident_chats: The number of chats that are in memory at once (default: 1). The others
                wait in temporary files.
            flags: Any further flags of `shears chat` for the model, the cache or sampling.
        """
        if isinstance(flags, str):
            raise TypeError('flags must be a list of words, such as ["--policy", "window"]')
        if not isinstance(recall, bool) or not isinstance(reasoning, bool):
            raise TypeError("recall and reasoning must be True or False")
        values = {
            "--model": None if name is None else os.fspath(name),
            "--memory": memory,
            "--budget": budget,
            "--threads": threads,
            "--history": history,
            "--parallel": resident_chats,
            "--recall": None if recall else "off",
            "--reasoning": None if reasoning else "off",
        }
        words = [str(word) for pair in values.items() if pair[1] is not None for word in pair]
        arguments = c_strings([c_path(word) for word in (*words, *flags)])

        self._handle = handle = c_void_p()
        self._worker = Worker()
        self._close = weakref.finalize(
            self, self._worker.close, lambda: _library.functions.shears_assistant_close(handle)
        )
        try:
            self._worker.run(
                lambda observer: call("assistant_open", arguments, observer, byref(handle))
            )
        except Exception:
            self.close()
            raise
        self.memory_bytes = _library.functions.shears_assistant_memory_bytes(handle)

    def chat(
        self, system: str | None = None, *, tools: Iterable[Callable[..., object]] = ()
    ) -> Chat:
        """Starts a chat. The system prompt and the tools' definitions are never evicted, unless a
        warning says that they need a larger `budget`.

        A tool is a function with a docstring and typed parameters. It runs on the thread that sent
        the message.
        """
        return Chat(self, system, tools)

    def close(self) -> None:
        """Stops any reply, and frees the memory. Dropping the model and its chats does that too."""
        self._close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
