"""Uses every public name, keyword and attribute of the Python package of 0.2, and checks what each
does. It stays as it is.

Usage: every_name.py TINY_MODEL FOLDER_TO_WRITE_IN
"""

import asyncio
import contextlib
import dataclasses
import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pydantic

import shears

TINY, FOLDER = (Path(argument).resolve() for argument in sys.argv[1:])
FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
STORED = FIXTURES / "0.2"
ONE_CALL = ["--chat-template-file", str(STORED / "one-call.jinja")]

# The model writes noise, which differs between CPUs, so replies are only compared with each other.
SHORT = {"max_tokens": 8, "ignore_eos": True}
GREEDY = SHORT | {"temperature": 0}
WILD = SHORT | {"temperature": 100, "top_k": 0, "top_p": 1, "min_p": 0, "seed": 1}
CALLING = {"must_call": True, "temperature": 0, "max_tokens": 400}
DOCUMENT = "\n\nThe key is in the zinc box.\n\n" + "the thing went on and on. " * 25


class Warnings(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


WARNINGS = Warnings()


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind as error:
        assert str(error)
    else:
        raise AssertionError(f"there was no {kind.__name__}")


@contextlib.contextmanager
def written(name, text=""):
    path = FOLDER / name
    path.write_text(text)
    yield path
    path.unlink()


def open_model(**options):
    return shears.Model(TINY, threads=1, **options)


def switch(on: bool) -> str:
    """Switches the lamp."""
    return "The zinc lamp is lit."


def package():
    assert set(shears.__all__) >= {
        *("ArgumentError", "ContextFullError", "Error", "FileError", "IncompleteReplyError"),
        *("MemoryLimitError", "UnsupportedError", "Chat", "Logprob", "Model", "Reply"),
        *("SendOptions", "Source", "Stream", "ToolCall", "pull"),
    }
    printed = subprocess.check_output([sys.executable, "-B", "-m", "shears", "--version"])
    assert printed.decode() == f"shears {shears.__version__}\n"
    assert shears.pull(name=TINY) == shears.pull(str(TINY)) == shears.pull() == TINY
    with raises(shears.FileError):
        shears.pull(STORED / "nothing.gguf")
    for kind, base in [
        (shears.ArgumentError, ValueError),
        (shears.FileError, OSError),
        (shears.MemoryLimitError, MemoryError),
        (shears.UnsupportedError, Exception),
        (shears.ContextFullError, Exception),
        (shears.IncompleteReplyError, Exception),
    ]:
        assert issubclass(kind, shears.Error) and issubclass(kind, base)


def models():
    with shears.Model() as model, model.chat() as chat:
        assert isinstance(model, shears.Model) and isinstance(chat, shears.Chat)
    with raises(shears.Error):
        chat.send("a")
    model = shears.Model(name=str(TINY), memory="100M", budget=64, threads=1, resident_chats=2)
    assert 1 << 20 < model.memory_bytes <= 100 << 20
    assert open_model(budget=64, history=1024).memory_bytes < model.memory_bytes
    chat = model.chat()
    chat.close()
    with raises(shears.Error):
        chat.send("a")
    model.close()
    with raises(shears.Error):
        model.chat()

    with raises(shears.MemoryLimitError):
        open_model(memory=1024)
    with raises(shears.ArgumentError):
        open_model(budget=1)
    with raises(shears.FileError):
        shears.Model(STORED / "one-call.jinja")
    with raises(shears.UnsupportedError):
        for isa in "avx2", "neon":  # No CPU has both.
            open_model(flags=["--isa", isa])
    chat = open_model(budget=64, flags=["--policy", "none"]).chat()
    with raises(shears.ContextFullError):
        chat.send(DOCUMENT)
    assert chat.send("a", max_tokens=999, ignore_eos=True).stop_reason == "cache_full"
    chat = shears.Model(FIXTURES / "families/gpt2/llama-cpp.gguf", threads=1).chat()
    assert chat.send("a", ignore_eos=True).stop_reason == "end_of_positions"


def replies(model):
    reply = model.chat().send(text="the thing", **GREEDY)
    assert isinstance(reply, shears.Reply) and str(reply) == reply.text
    assert (reply.stop_reason, reply.generated_tokens, reply.recalled_tokens) == ("length", 8, 0)
    assert (reply.reasoning, reply.tool_calls, reply.logprobs, reply.sources) == ("", [], [], [])
    assert reply.prompt_tokens > 0 and reply.prompt_seconds > 0 and reply.decode_seconds > 0
    with_system = model.chat(system="Be brief.").send("the thing", **GREEDY)
    assert with_system.prompt_tokens > reply.prompt_tokens

    assert len(model.chat().send("a", logprobs=True, **GREEDY).logprobs) == 8
    own = model.chat().send("a", schema={"const": 7}, top_logprobs=20).logprobs[0]
    assert isinstance(own, shears.Logprob) and (own.token, len(own.top)) == ("7", 20)
    assert own.logprob <= own.top[0].logprob <= 0 and own.top[0].top == ()

    chat = model.chat()
    with raises(TypeError):
        chat.send("a", quagga=1)
    for text, options in ("", {}), ("a", {"temperature": -1}), ("a", {"must_call": True}):
        with raises(shears.ArgumentError):
            chat.send(text, **options)


def sampling(model):
    def tokens(**options):
        reply = model.chat().send("a", logprobs=True, **options)
        return [(one.token, one.logprob) for one in reply.logprobs]

    assert tokens(**WILD) == tokens(**WILD) != tokens(**WILD | {"seed": 2})
    for narrow in {"top_k": 1}, {"top_p": 0}, {"min_p": 1}:
        assert tokens(**WILD | narrow) == tokens(**GREEDY)
    # Penalties that reward a token make a reply repeat those of the prompt.
    for reward in {"presence_penalty": -999}, {"frequency_penalty": -999}, {"repeat_penalty": 1e-6}:
        assert tokens(**WILD | reward) != tokens(**WILD)
        assert tokens(**WILD | reward, repeat_last_n=0) == tokens(**WILD)
    for stop in "q", ["z", "q"]:
        reply = model.chat().send("a", schema={"const": "pqr"}, stop=stop)
        assert (reply.text, reply.stop_reason) == ('"p', "stop")
    assert shears.SendOptions(max_tokens=1) == {"max_tokens": 1}


def streams(model):
    expected = model.chat().send("the thing", **WILD).text
    stream = model.chat().stream(text="the thing", schema=None, **WILD)
    assert isinstance(stream, shears.Stream)
    assert "".join(stream) == stream.reply.text == expected
    chat = model.chat()
    for _ in chat.stream("a", max_tokens=10**9, ignore_eos=True):
        break
    assert chat.send("a", **SHORT).generated_tokens == 8

    async def main():
        assert (await model.chat().asend(text="the thing", **WILD)).text == expected
        assert (await model.chat().asend("a", schema=Literal[7])).value == 7
        stream = model.chat().stream("the thing", **WILD)
        assert "".join([piece async for piece in stream]) == stream.reply.text == expected
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(chat.asend("a", max_tokens=10**9, ignore_eos=True), 0.01)
        assert (await chat.asend("a", **SHORT)).generated_tokens == 8

    asyncio.run(main())


def schemas(model):
    class Verdict(pydantic.BaseModel):
        level: Literal["low", "high"]

    @dataclasses.dataclass
    class Lamp:
        on: bool

    chat = model.chat()
    reply = chat.send("a", schema=Verdict)
    assert reply.stop_reason == "eos" and isinstance(reply.value, Verdict)
    assert isinstance(chat.send("a", schema=Lamp).value.on, bool)
    assert chat.send("a", schema={"const": [1]}).value == [1]
    assert chat.send("a", schema='{"const": null}').value is None
    with raises(shears.IncompleteReplyError):
        _ = chat.send("a", schema=Verdict, max_tokens=2).value
    with raises(AttributeError):
        _ = chat.send("a", **SHORT).value
    with raises(shears.ArgumentError):
        chat.send("a", schema={"type": "quagga"})


def documents(model):
    with written("one.txt", "Nothing at all.\n") as one, written("two.txt", DOCUMENT) as two:
        for what in {"text": DOCUMENT}, {"files": two}, {"files": [str(one), two]}:
            chat = model.chat()
            assert chat.read(**what) is None
            assert chat.send("Where is the zinc box?", **SHORT).recalled_tokens > 0
        assert chat.send("Who went?", files=two, **SHORT).prompt_tokens > 200
        (source,) = chat.send("Zinc?", files=[one, two], skim=True, **SHORT).sources
        assert isinstance(source, shears.Source) and (source.path, source.line) == (two, 3)
        assert chat.send("Quaggas?", files=two, skim=True).stop_reason == "no_match"
    with raises(shears.FileError):
        chat.read(files=two)
    chat = open_model(budget=64, recall=False).chat()
    chat.read(DOCUMENT)
    assert chat.send("Where is the zinc box?", **SHORT).recalled_tokens == 0


def thoughts():
    turns = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    opening = "{% endfor %}<|im_start|>assistant\n{{ '<think>' if enable_thinking }}"
    with written("thinks.jinja", turns + opening) as path:
        for reasoning in True, False:
            model = open_model(reasoning=reasoning, flags=["--chat-template-file", str(path)])
            reply = model.chat().send("a", **WILD)
            assert (bool(reply.reasoning), bool(reply.text)) == (reasoning, not reasoning)


def tools():
    async def wait() -> dict[str, int]:
        return {"hours": 2}

    def fail() -> str:
        raise KeyError("no lamp")

    model = open_model(flags=ONE_CALL)
    (call,) = model.chat("Be brief.", tools=[switch]).send("a", **CALLING).tool_calls
    assert isinstance(call, shears.ToolCall) and call.arguments in ({"on": True}, {"on": False})
    assert (call.name, call.result) == ("switch", "The zinc lamp is lit.")
    (call,) = asyncio.run(model.chat(tools=[wait]).asend("a", **CALLING)).tool_calls
    assert (call.name, call.arguments, call.result) == ("wait", {}, '{"hours":2}')
    chat = model.chat(tools=[fail])
    with raises(KeyError):
        chat.send("a", **CALLING)
    assert chat.send("a", **SHORT).generated_tokens == 8
    with raises(shears.ArgumentError):
        model.chat(tools=[switch, switch])


def saved_chats(model):
    chat, resumed = model.chat("Be"), model.chat("Be")
    chat.send("the thing", **SHORT)
    with written("python.state") as path:
        chat.save(path=path)
        resumed.load(path=str(path))
    with raises(shears.FileError):
        resumed.load(STORED / "convolution.state")
    assert chat.send("went", **WILD).text == resumed.send("went", **WILD).text

    for system, warnings in ("Be long.", 1), ("Be brief.", 0):
        chat = model.chat(system, tools=[switch])
        WARNINGS.messages.clear()
        chat.load(STORED / "tools-chat.state")
        assert len(WARNINGS.messages) == warnings
    reply = chat.send("Which lamp is lit?", **SHORT)
    assert reply.prompt_tokens < 50 and reply.recalled_tokens > 0 and reply.generated_tokens == 8


def main():
    os.environ.update(SHEARS_MODEL=str(TINY), SHEARS_CACHE=str(FOLDER / "cache"))
    os.environ.update(TMPDIR=str(FOLDER), HF_HUB_OFFLINE="1")
    logging.getLogger("shears").addHandler(WARNINGS)
    package()
    models()
    thoughts()
    tools()
    with open_model(budget=64) as model:
        for part in replies, sampling, streams, schemas, documents, saved_chats:
            part(model)


if __name__ == "__main__":
    main()
