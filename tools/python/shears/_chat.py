"""A chat: what can be said to it, and done with it."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable
from ctypes import POINTER, byref, c_void_p
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _library
from ._errors import ArgumentError, Error
from ._library import PathLike, c_path, c_string, call
from ._reply import Reply
from ._schemas import Tool
from ._stream import SendOptions, Stream, message_of, paths_of
from ._worker import Job, Worker

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._model import Model

T = TypeVar("T")


class Chat:
    """A conversation without end, in fixed memory. `Model.chat` makes one."""

    def __init__(
        self, model: Model, system: str | None, tools: Iterable[Callable[..., object]]
    ) -> None:
        described = [Tool(function) for function in tools]
        self._model = model
        self._tools = {tool.name: tool for tool in described}
        self._last_message: object = None  # Stands for the one whose tool calls may be answered.
        self._handle = handle = c_void_p()
        fields = [
            _library.Tool(
                tool.name.encode(), c_string(tool.description, tool.name), tool.parameters.encode()
            )
            for tool in described
        ]
        options = _library.ChatOptions(
            system_prompt=None if system is None else c_string(system, "system"),
            tools=(_library.Tool * len(fields))(*fields),
            tool_count=len(fields),
        )
        self._close = weakref.finalize(self, _destroy, model._worker, handle)
        model._worker.run(
            lambda observer: call(
                "chat_create", model._handle, byref(options), observer, byref(handle)
            )
        )

    @overload
    def send(self, text: str, *, schema: type[T], **options: Unpack[SendOptions]) -> Reply[T]: ...
    @overload
    def send(
        self, text: str, *, schema: object = None, **options: Unpack[SendOptions]
    ) -> Reply[Any]: ...
    def send(
        self, text: str, *, schema: object = None, **options: Unpack[SendOptions]
    ) -> Reply[Any]:
        """Adds a message, runs any tools that the model calls, and returns the reply.

        `schema` is a Pydantic model, another type, or a JSON Schema. The reply's text then fits it,
        and the reply's `value` is the parsed result.
        """
        stream: Stream[Any] = Stream(self, text, schema, options, has_pieces=False)
        for _ in stream:
            pass
        return stream.reply

    @overload
    async def asend(
        self, text: str, *, schema: type[T], **options: Unpack[SendOptions]
    ) -> Reply[T]: ...
    @overload
    async def asend(
        self, text: str, *, schema: object = None, **options: Unpack[SendOptions]
    ) -> Reply[Any]: ...
    async def asend(
        self, text: str, *, schema: object = None, **options: Unpack[SendOptions]
    ) -> Reply[Any]:
        """Like `send`, for asyncio. Cancelling the task stops the model."""
        stream: Stream[Any] = Stream(self, text, schema, options, has_pieces=False)
        async for _ in stream:
            pass
        return stream.reply

    @overload
    def stream(
        self, text: str, *, schema: type[T], **options: Unpack[SendOptions]
    ) -> Stream[T]: ...
    @overload
    def stream(
        self, text: str, *, schema: object = None, **options: Unpack[SendOptions]
    ) -> Stream[Any]: ...
    def stream(
        self, text: str, *, schema: object = None, **options: Unpack[SendOptions]
    ) -> Stream[Any]:
        """Like `send`, but a `for` or `async for` loop gets the text as the model writes it."""
        return Stream(self, text, schema, options, has_pieces=True)

    def read(self, text: str = "", *, files: PathLike | Iterable[PathLike] = ()) -> None:
        """Has the model read a text or files of any length, for later messages to ask about."""
        if text and files:
            raise ArgumentError("give either a text or files to read")
        message = message_of(text, paths_of(files), _library.NO_REPLY)
        self._worker().run(lambda observer: self._send(message, observer))

    def save(self, path: PathLike) -> None:
        """Writes the chat to a file, which holds its whole text. A crash leaves the old file."""
        name = c_path(path)
        self._worker().run(lambda observer: call("chat_save", self._handle, name, observer))

    def load(self, path: PathLike) -> None:
        """Replaces the chat with one that `save` or `shears chat` wrote. Nothing is read again."""
        name = c_path(path)
        self._worker().run(lambda observer: call("chat_load", self._handle, name, observer))

    def close(self) -> None:
        """Gives the chat's cache back to the model. Dropping the chat does that too."""
        self._close()

    def __enter__(self) -> Chat:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _worker(self) -> Worker:
        if not self._close.alive:
            raise Error("the chat is closed")
        return self._model._worker

    def _send(self, message: _library.Message, observer: object) -> _library.Reply:
        """On the worker's thread, whose next job may free the result."""
        reply = POINTER(_library.Reply)()
        call("chat_send", self._handle, byref(message), observer, byref(reply))
        return reply.contents


def _destroy(worker: Worker, handle: c_void_p) -> None:
    def destroy(_observer: object) -> None:
        _library.functions.shears_chat_destroy(handle)
        handle.value = None

    with contextlib.suppress(Error):  # A model that is closed has destroyed its chats.
        worker.submit(Job(destroy))
