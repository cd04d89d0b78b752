"""Python functions as tools. The tiny model writes noise, so its calls must be required."""

import asyncio
import enum
import functools
import json
import threading
from typing import Annotated, Literal

import pydantic
from tiny_chat import FIXED, PackageTest

import shears

# The token that ends a turn comes only where the automaton leaves no other.
CALLING = {"must_call": True, "temperature": 0, "max_tokens": 400}


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Lamp:
    def __init__(self):
        self.calls = []

    def paint(self, colour: Colour, coats: Annotated[int, pydantic.Field(ge=1, le=3)]) -> object:
        """Paints the lamp."""
        self.calls.append((colour, coats, threading.current_thread()))
        return {"dry": False, "<|im_end|>": colour}


class FunctionsTest(PackageTest):
    def model(self):
        # Llama 3's syntax has one call in a reply, which then ends.
        template = self.folder / "llama3.jinja"
        self.write(template.name, LLAMA3)
        return super().model(flags=["--chat-template-file", str(template)])

    def test_a_call_gets_typed_arguments_on_the_callers_thread_and_its_result_is_read(self):
        lamp = Lamp()
        chat = self.model().chat("Be the thing.", tools=[lamp.paint])
        reply = chat.send("Paint it", **CALLING)
        ((colour, coats, thread),) = lamp.calls
        self.assertIsInstance(colour, Colour)
        self.assertIs(thread, threading.current_thread())
        result = json.dumps({"dry": False, "<|im_end|>": colour.value}, separators=(",", ":"))
        arguments = {"colour": colour.value, "coats": coats}
        self.assertEqual(reply.tool_calls, [shears.ToolCall("paint", arguments, result)])
        self.assertNotIn('"paint"', reply.text)
        self.assertTrue(chat.send("Thanks", **FIXED).text)

        chat.save(self.folder / "state")
        flags = ["--chat-template-file", "llama3.jinja", "--prompt-cache", "state"]
        shown = self.shears("chat", flags, given="/history 100\n")[0]
        self.assertRegex(shown, r"(?s)Be the thing.*user: Paint it\nassistant: .*paint.*")
        self.assertRegex(shown, r"(?s)\nuser: [^\n]*dry.*im_end.*\nuser: Thanks\n")

    def test_the_definitions_are_read_once_for_all_chats(self):
        model, lamp = self.model(), Lamp()
        first, second = (
            model.chat(tools=[lamp.paint]).send("a", **FIXED).prompt_tokens for _ in "12"
        )
        self.assertGreater(first, 100)
        self.assertLess(second, 50)

    def test_a_model_without_tools_in_its_template_is_told_of_them(self):
        lamp = Lamp()
        chat = PackageTest.model(self).chat(tools=[lamp.paint])
        self.assertGreater(chat.send("a", **FIXED).prompt_tokens, 200)

    def test_the_exception_of_a_tool_reaches_the_caller_and_the_chat_goes_on(self):
        def fail(how: Literal["badly"]) -> str:
            raise KeyError(how)

        chat = self.model().chat(tools=[fail])
        self.assertRaisesRegex(KeyError, "badly", chat.send, "a", **CALLING)
        self.assertTrue(chat.send("b", **FIXED).text)

    def test_a_tool_may_use_the_model(self):
        model = self.model()

        def consult() -> str:
            return model.chat().send("a", **FIXED).text.replace("\0", "")

        reply = model.chat(tools=[consult]).send("b", **CALLING)
        self.assertEqual(reply.tool_calls[0].result, consult())

    def test_the_model_cannot_change_what_a_partial_has_bound(self):
        def greet(user: Literal["ann", "bob"], loud: bool) -> bytes:
            return user.encode() + b"\0\xff"

        model = self.model()
        for seed in range(4):
            chat = model.chat(tools=[functools.partial(greet, user="bob")])
            (call,) = chat.send("a", **CALLING | {"temperature": 9, "seed": seed}).tool_calls
            self.assertEqual((list(call.arguments), call.result), (["loud"], "bob\ufffd\ufffd"))

    def test_a_result_never_answers_the_call_of_another_message(self):
        async def wait() -> int:
            started.release()
            await both.wait()
            return 5

        async def main():
            sending = asyncio.gather(
                *(chat.asend(m, **CALLING) for m in "ab"), return_exceptions=True
            )
            for _ in "ab":
                await started.acquire()
            both.set()
            return await sending

        started, both = asyncio.Semaphore(0), asyncio.Event()
        chat = self.model().chat(tools=[wait])
        first, second = asyncio.run(main())
        self.assertIn("another message came", str(first))
        self.assertEqual(second.tool_calls[0].result, "5")

    def test_loading_a_chat_without_its_tools_warns(self):
        model = self.model()
        chat = model.chat(tools=[Lamp().paint])
        chat.send("a", **FIXED)
        chat.save(self.folder / "state")
        with self.assertLogs("shears", "WARNING") as logged:
            model.chat().load(self.folder / "state")
        self.assertIn("other tools", logged.output[0])

    def test_asyncio_awaits_an_async_tool_and_keeps_another_off_the_loop(self):
        async def wait() -> int:
            await asyncio.sleep(0)
            return 5

        model, lamp = self.model(), Lamp()
        waiting = model.chat(tools=[wait])
        self.assertEqual(asyncio.run(waiting.asend("a", **CALLING)).tool_calls[0].result, "5")
        self.assertRaisesRegex(TypeError, "wait is async", waiting.send, "a")
        asyncio.run(model.chat(tools=[lamp.paint]).asend("a", **CALLING))
        self.assertIsNot(lamp.calls[0][2], threading.current_thread())

    def test_a_function_that_cannot_be_a_tool_is_refused_by_name(self):
        def opaque(lamp: Lamp): ...
        def positional(x: int, /): ...

        model = self.model()
        for cause, tools in [
            ("opaque has no JSON Schema", [opaque]),
            ("positional must take a keyword", [positional]),
            ("with a name", [lambda: 1]),
            ("'paint' is already", [Lamp().paint, Lamp().paint]),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(shears.ArgumentError, cause):
                model.chat(tools=tools)


LLAMA3 = """{% if tools %}<|im_start|>system
{{ tools | tojson }} Reply as {"name": function name, "parameters": dictionary}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% for c in m.tool_calls %}{"name": "{{ c.function.name }}", "parameters": \
{{ c.function.arguments | tojson }}}{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
