#!/usr/bin/env python3
"""Answers a question through ctypes. Usage: generate.py MODEL.gguf QUESTION"""

import os
import sys
from ctypes import (
    CDLL,
    Structure,
    byref,
    c_char,
    c_int,
    c_int32,
    c_size_t,
    c_void_p,
    sizeof,
    string_at,
)

USER, ASSISTANT = 2, 3


class Error(Structure):
    _fields_ = (("code", c_int), ("message", c_char * 384))


class Options(Structure):
    """A struct may stop short: its size tells the library which fields it has."""

    _fields_ = (("size", c_size_t), ("conversations", c_size_t), ("threads", c_size_t))


class Piece(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("text", c_void_p),
        ("length", c_size_t),
        ("token", c_int32),
        ("stop", c_int),
    )


shears = CDLL("libshears.so.0")
shears.shears_engine_conversation.restype = c_void_p


def call(name: str, *arguments: object) -> None:
    error = Error()
    if shears[f"shears_{name}"](*arguments, byref(error)):
        sys.exit(f"error: {error.message.decode()}")


def main(path: str, question: bytes) -> None:
    model, engine, piece = c_void_p(), c_void_p(), Piece(size=sizeof(Piece))
    options = Options(size=sizeof(Options), threads=2)
    call("model_open", os.fsencode(path), byref(model))
    call("engine_create", model, byref(options), None, c_size_t(0), byref(engine))
    chat = c_void_p(shears.shears_engine_conversation(engine, c_size_t(0)))

    call("begin_turn", chat, USER)
    call("feed_text", chat, question, c_size_t(len(question)), 0)
    call("begin_turn", chat, ASSISTANT)
    for function in ["generate"] * 200 + ["end_reply"]:
        call(function, chat, byref(piece))
        print(string_at(piece.text, piece.length).decode(), end="", flush=True)
        if piece.stop:
            break
    print()
    shears.shears_engine_destroy(engine)
    shears.shears_model_close(model)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], os.fsencode(sys.argv[2]))
