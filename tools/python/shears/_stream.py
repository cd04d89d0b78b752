"""The way from a message, through any calls of tools, to its reply."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from ctypes import byref, pointer
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar

from . import _library
from ._errors import ArgumentError, Error
from ._library import PathLike, c_path, c_string, c_strings, call, text_at
from ._reply import Logprob, Reply, Source, ToolCall
from ._schemas import Tool, result_text, schema_of
from ._worker import Job, Pieces

if TYPE_CHECKING:
    from ._chat import Chat
    from ._model import Model

T = TypeVar("T")

# After this many replies with calls, the model must answer without one.
MAX_TOOL_ROUNDS = 8


class SendOptions(TypedDict, total=False):
    """The keywords of a message, beside `schema`. Those for sampling are as in llama.cpp."""

    files: PathLike | Iterable[PathLike]
    """Text files of any length. The message is a question about them."""
    skim: bool
    """Search the files for the question's words, and read only the passages that are found."""
    must_call: bool
    """Make the model call a tool before it answers."""
    max_tokens: int
    logprobs: bool
    top_logprobs: int
    """Up to 20. It implies `logprobs`."""
    stop: str | Sequence[str]
    seed: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    repeat_last_n: int
    presence_penalty: float
    frequency_penalty: float
    ignore_eos: bool


def paths_of(files: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else [Path(one) for one in files]


def message_of(text: str, files: Sequence[Path], flags: int) -> _library.Message:
    encoded = _library.utf8(text, "the message")
    return _library.Message(
        flags=flags,
        text=encoded,
        length=len(encoded),
        files=c_strings([c_path(path) for path in files]),
        file_count=len(files),
    )


def _sampler(model: Model, options: dict[str, Any]) -> _library.Sampler:
    """On the worker's thread, so that the model is not closed meanwhile."""
    sampler = _library.Sampler()
    call("assistant_get_sampler", model._handle, byref(sampler))
    for name, value in options.items():
        if name == "stop":
            stops = [c_string(one, name) for one in ([value] if isinstance(value, str) else value)]
            sampler.stops, sampler.stop_count = c_strings(stops), len(stops)
            continue
        if name in ("seed", "top_k") and value == -1:  # As flags, they mean "random" and "off".
            value = sampler.seed if name == "seed" else 0
        try:
            setattr(sampler, name, value)
        except TypeError:
            raise TypeError(f"{name} cannot be {value!r}") from None
        # ctypes wraps an integer around. That does no harm to a seed.
        if name != "seed" and isinstance(value, int) and abs(value) >= 2**31:
            raise ArgumentError(f"{name} is {value}, which is out of range")
    return sampler


class Stream(Generic[T]):
    """The pieces of a reply's text. The message is sent when the loop starts, and leaving the loop
    stops the model."""

    reply: Reply[T]
    """The whole reply, once the loop has run to its end."""

    def __init__(
        self, chat: Chat, text: str, schema: object, options: SendOptions, has_pieces: bool
    ) -> None:
        if unknown := sorted(options.keys() - SendOptions.__optional_keys__):
            raise TypeError(f"a message has no option {unknown[0]!r}")
        rest: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        for name, minimum in ("max_tokens", 1), ("top_logprobs", 0):
            if rest.get(name, minimum) < minimum:
                raise ArgumentError(f"{name} is {rest[name]}; it must be at least {minimum}")
        if "files" in rest:
            rest["files"] = paths_of(rest["files"])
            if not rest["files"]:
                raise ArgumentError("files is empty")
        self.reply = Reply()
        self._chat = chat
        self._has_pieces = has_pieces
        self._has_started = False
        self._rounds = 0
        self._token = object()
        self._files: list[Path] = rest.pop("files", [])
        top_logprobs = rest.pop("top_logprobs", 0)
        flags = _library.LOGPROBS if rest.pop("logprobs", False) or top_logprobs else 0
        flags |= _library.SKIM if rest.pop("skim", False) else 0
        flags |= _library.MUST_CALL if rest.pop("must_call", False) else 0
        self._message = message = message_of(text, self._files, flags)
        message.top_logprobs = top_logprobs
        message.max_tokens = rest.pop("max_tokens", 0)
        self._sampling = rest
        if schema is not None:
            as_json, self.reply._parse = schema_of(schema)
            message.schema = c_string(as_json, "schema")

    def __iter__(self) -> Iterator[str]:
        for tool in self._chat._tools.values():
            if tool.is_async:
                raise TypeError(f"the tool {tool.name} is async, so use asend or async for")
        self._start()
        while True:
            pieces = Pieces()
            job = Job(self._exchange, pieces.put, self._has_pieces)
            try:
                self._chat._worker().submit(job)
                yield from pieces
            finally:
                job.cancel()
            if not (calls := job.result()):
                return
            self._answer(calls, [tool.call(arguments) for tool, arguments in calls])

    async def __aiter__(self) -> AsyncIterator[str]:
        import asyncio

        self._start()
        loop = asyncio.get_running_loop()
        pieces: asyncio.Queue[str | None] = asyncio.Queue()

        def put(piece: str | None) -> None:
            with contextlib.suppress(RuntimeError):  # The loop may close before the job has ended.
                loop.call_soon_threadsafe(pieces.put_nowait, piece)

        while True:
            job = Job(self._exchange, put, self._has_pieces)
            try:
                self._chat._worker().submit(job)
                while (piece := await pieces.get()) is not None:
                    yield piece
            finally:
                job.cancel()
            if not (calls := job.result()):
                return
            results = []
            for tool, arguments in calls:
                work = tool.call(arguments) if tool.is_async else None
                results.append(await (work or asyncio.to_thread(tool.call, arguments)))
            self._answer(calls, results)

    def _start(self) -> None:
        if self._has_started:
            raise Error("a stream can be read only once; its text is in reply.text")
        self._has_started = True

    def _exchange(self, observer: object) -> list[tuple[Tool, str]]:
        """On the worker's thread. It adds to the reply, and gives the calls that are to be made."""
        if self._rounds > 0 and self._chat._last_message is not self._token:
            raise Error(
                "another message came to this chat while the tools of this one were running"
            )
        self._chat._last_message = self._token
        self._message.sampler = pointer(_sampler(self._chat._model, self._sampling))
        theirs, ours = self._chat._send(self._message, observer), self.reply
        ours.text += text_at(theirs.text, theirs.length)
        ours.reasoning += text_at(theirs.reasoning, theirs.reasoning_length)
        ours.stop_reason = theirs.stop_reason.decode()
        for count in "prompt_tokens", "recalled_tokens", "generated_tokens":
            setattr(ours, count, getattr(ours, count) + getattr(theirs, count))
        ours.prompt_seconds += theirs.prompt_seconds
        ours.decode_seconds += theirs.decode_seconds
        for source in theirs.sources[: theirs.source_count]:
            ours.sources.append(Source(self._files[source.file], source.line))
        each = 1 + self._message.top_logprobs
        for start in range(0, theirs.logprob_count, each):
            own, *top = (
                Logprob(text_at(one.text, one.length), one.logprob)
                for one in theirs.logprobs[start : start + each]
            )
            ours.logprobs.append(Logprob(own.token, own.logprob, tuple(top)))
        return [
            (self._chat._tools[one.name.decode()], one.arguments.decode())
            for one in theirs.calls[: theirs.call_count]
        ]

    def _answer(self, calls: Sequence[tuple[Tool, str]], results: Sequence[object]) -> None:
        """Makes the next message of the tools' results."""
        texts = [result_text(result) for result in results]
        for (tool, arguments), text in zip(calls, texts, strict=True):
            self.reply.tool_calls.append(ToolCall(tool.name, json.loads(arguments), text))
        self._rounds += 1
        message = self._message
        message.flags &= _library.LOGPROBS
        message.flags |= _library.NO_CALL if self._rounds == MAX_TOOL_ROUNDS else 0
        message.length = message.file_count = 0
        message.results = c_strings([c_string(text, "a tool's result") for text in texts])
        message.result_count = len(texts)
