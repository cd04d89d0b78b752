"""The C library, as shears.h and shears_support.h declare it. ctypes releases the GIL in a call."""

import ctypes
import os
import re
from collections.abc import Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any, ClassVar

from . import _errors

PathLike = str | os.PathLike[str]

NOTICE_WARNING, NOTICE_PROGRESS = 1, 2
NO_REPLY, SKIM, MUST_CALL, NO_CALL, LOGPROBS = 1, 2, 4, 8, 16

# By shears_code.
_EXCEPTIONS: dict[int, type[_errors.Error]] = {
    1: _errors.ArgumentError,
    2: _errors.FileError,
    3: _errors.UnsupportedError,
    4: _errors.FileError,
    5: _errors.MemoryLimitError,
    6: _errors.ContextFullError,
    10: _errors.MemoryLimitError,
    11: _errors.ContextFullError,
    12: _errors.FileError,
    13: _errors.FileError,
}

# The keywords of Model, by the ways in which the library's messages name their flags.
_KEYWORDS = {
    "-c/--ctx-size/--budget": "budget",
    "-c": "budget",
    "-t/--threads": "threads",
    "-np/--parallel": "resident_chats",
    "--memory": "memory",
    "--history": "history",
}
# Only where a message names a flag, and not within a path or a user's text.
_FLAG = re.compile(rf"(^|[;,] |raise |small |smaller )({'|'.join(_KEYWORDS)})(?![\w/-])( (?=\d))?")

OnNotice = CFUNCTYPE(None, c_void_p, c_int, c_char_p)
OnText = CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)


class Sized(Structure):
    """A struct that starts with its own size."""

    _fields_: ClassVar[Sequence[tuple[str, Any]]] = (("size", c_size_t),)

    def __init__(self, **fields: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class Error(Structure):
    _fields_ = (("code", c_int), ("message", c_char * 384))


class Observer(Sized):
    _fields_ = (
        ("context", c_void_p),
        ("on_notice", OnNotice),
        ("on_text", OnText),
        ("cancelled", c_size_t),
    )


class Sampler(Sized):
    _fields_ = (
        ("stops", POINTER(c_char_p)),
        ("stop_count", c_size_t),
        ("temperature", c_float),
        ("top_k", c_int32),
        ("top_p", c_float),
        ("min_p", c_float),
        ("repeat_penalty", c_float),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
        ("repeat_last_n", c_int32),
        ("ignore_eos", c_int32),
        ("seed", c_uint64),
    )


class Tool(Structure):
    _fields_ = (("name", c_char_p), ("description", c_char_p), ("parameters", c_char_p))


class ChatOptions(Sized):
    _fields_ = (("system_prompt", c_char_p), ("tools", POINTER(Tool)), ("tool_count", c_size_t))


class Message(Sized):
    _fields_ = (
        ("flags", c_size_t),
        ("text", c_char_p),
        ("length", c_size_t),
        ("files", POINTER(c_char_p)),
        ("file_count", c_size_t),
        ("results", POINTER(c_char_p)),
        ("result_count", c_size_t),
        ("schema", c_char_p),
        ("sampler", POINTER(Sampler)),
        ("max_tokens", c_size_t),
        ("top_logprobs", c_size_t),
    )


class ToolCall(Structure):
    _fields_ = (("name", c_char_p), ("arguments", c_char_p))


class Logprob(Structure):
    _fields_ = (("text", c_void_p), ("length", c_size_t), ("token", c_int32), ("logprob", c_float))


class Source(Structure):
    _fields_ = (("file", c_size_t), ("line", c_uint64))


class Reply(Structure):
    _fields_ = (
        ("text", c_void_p),
        ("length", c_size_t),
        ("reasoning", c_void_p),
        ("reasoning_length", c_size_t),
        ("stop_reason", c_char_p),
        ("calls", POINTER(ToolCall)),
        ("call_count", c_size_t),
        ("logprobs", POINTER(Logprob)),
        ("logprob_count", c_size_t),
        ("sources", POINTER(Source)),
        ("source_count", c_size_t),
        ("prompt_tokens", c_uint64),
        ("recalled_tokens", c_uint64),
        ("generated_tokens", c_uint64),
        ("prompt_seconds", c_double),
        ("decode_seconds", c_double),
    )


# Every argument is given as a ctypes value or as bytes, so only results need a type.
functions = ctypes.CDLL(str(Path(__file__).with_name("lib") / "libshears-support.so"))
functions.shears_version.restype = c_char_p
functions.shears_assistant_memory_bytes.restype = c_uint64

VERSION: str = functions.shears_version().decode()


def call(name: str, *arguments: object) -> None:
    """Calls shears_NAME with an error as its last argument, and raises that error."""
    error = Error()
    if getattr(functions, f"shears_{name}")(*arguments, ctypes.byref(error)):
        raise _EXCEPTIONS.get(error.code, _errors.Error)(in_pythons_words(error.message))


def in_pythons_words(message: bytes) -> str:
    return _FLAG.sub(lambda m: m[1] + _KEYWORDS[m[2]] + ("=" if m[3] else ""), message.decode())


def c_string(text: str, what: str) -> bytes:
    """C would silently end the text at a NUL."""
    if b"\0" in (encoded := utf8(text, what)):
        raise _errors.ArgumentError(f"{what} cannot contain a NUL character")
    return encoded


def utf8(text: str, what: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise _errors.ArgumentError(f"{what} is not valid Unicode: {error}") from None


def c_path(path: PathLike) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise _errors.ArgumentError(f"{path!r} cannot contain a NUL character")
    return encoded


def c_strings(strings: Sequence[bytes]) -> "ctypes.Array[c_char_p]":
    """A NULL follows the last."""
    return (c_char_p * (len(strings) + 1))(*strings)


def text_at(address: int | None, length: int) -> str:
    return ctypes.string_at(address or 0, length).decode(errors="replace")
