"""ollama's own Python client, with nothing changed but its address."""

from typing import Literal

import ollama
import pydantic
from server import ServerTest, asking, text_in, turn

HELLO = [turn("user", "Hello")]
NOISE = {"model": "any", "options": {"seed": 1, "num_predict": 24}}
THINKING = ["--chat-template", "chatml-think"]


class Verdict(pydantic.BaseModel):
    level: Literal["info", "error"]
    urgent: bool | None


def light(room: str) -> str:
    """Turns on a light.

    Args:
        room: Where it is
    """
    return f"It is light in the {room}."


class ClientTest(ServerTest):
    def connect(self, *flags, key="sesame"):
        """The client checks each response against its own types, and uses no proxy."""
        server = self.serve("--api-key", "sesame", *flags)
        headers = {"Authorization": f"Bearer {key}"}
        client = ollama.Client(server.url, headers=headers, trust_env=False)
        self.addCleanup(client.close)
        return client

    def test_list_ps_and_show(self):
        client = self.connect("--alias", "owner/name")
        [listed], [running] = client.list().models, client.ps().models
        self.assertEqual((listed.model, listed.details.format), ("owner/name", "gguf"))
        self.assertEqual((running.model, running.digest), (listed.model, listed.digest))
        shown = client.show("owner/name")
        self.assertEqual(shown.capabilities, ["completion", "tools"])
        self.assertGreater(shown.modelinfo[f"{listed.details.family}.context_length"], 0)

    def test_a_request_without_a_prompt_only_loads(self):
        client = self.connect()
        for response in client.chat("any", keep_alive=-1), client.generate("any"):
            self.assertEqual((response.done, response.done_reason), (True, "load"))

    def test_a_chat_whole_and_streamed(self):
        client = self.connect("--ignore-eos")
        whole = client.chat(messages=HELLO, **NOISE)
        self.assertEqual(whole.message.content, text_in(self.serve().complete(asking(HELLO))))
        *pieces, last = client.chat(messages=HELLO, **NOISE, stream=True)
        self.assertEqual("".join(piece.message.content for piece in pieces), whole.message.content)
        self.assertEqual({piece.done for piece in pieces}, {False})
        for end in whole, last:
            self.assertEqual((end.done, end.done_reason, end.eval_count), (True, "length", 24))

    def test_generate_whole_and_streamed(self):
        client = self.connect("--ignore-eos")
        asked = {"prompt": "Hello", "system": "Be brief.", **NOISE}
        text = client.generate(**asked).response
        chat = client.chat(messages=[turn("system", "Be brief."), *HELLO], **NOISE)
        self.assertEqual(text, chat.message.content)
        self.assertEqual("".join(p.response for p in client.generate(**asked, stream=True)), text)
        raw, wrapped = (client.generate(prompt="Hello", raw=r, **NOISE) for r in (True, False))
        self.assertLess(raw.prompt_eval_count, wrapped.prompt_eval_count)

    def test_a_reply_fits_its_format(self):
        client = self.connect()
        asked = {"model": "any", "format": Verdict.model_json_schema(), "options": {"seed": 1}}
        text = client.chat(messages=HELLO, **asked).message.content
        self.assertIn(Verdict.model_validate_json(text).level, ("info", "error"))
        self.assertEqual(client.generate(prompt="Hello", **asked).response, text)

    def test_logprobs(self):
        client = self.connect("--ignore-eos")
        tokens = client.chat(messages=HELLO, **NOISE, logprobs=True, top_logprobs=2).logprobs
        self.assertEqual([len(token.top_logprobs) for token in tokens], [2] * 24)

    def test_a_thought_is_apart_from_the_answer(self):
        client = self.connect("--ignore-eos", THINKING)
        self.assertIn("thinking", client.show("any").capabilities)
        thought = client.chat(messages=HELLO, **NOISE, think=True).message
        self.assertEqual((bool(thought.thinking), thought.content), (True, ""))
        pieces = client.chat(messages=HELLO, **NOISE, think="low", stream=True)
        self.assertEqual("".join(p.message.thinking or "" for p in pieces), thought.thinking)
        answer = client.chat(messages=HELLO, **NOISE, think=False).message
        self.assertEqual((answer.thinking, bool(answer.content)), (None, True))

    def test_a_call_and_its_result_reach_the_model(self):
        """This API cannot require a call, so clients_test.py has a real model make one."""
        client = self.connect("--ignore-eos")

        def tokens_read(room="den", result="Done.", tools=(light,)):
            call = {"function": {"name": "light", "arguments": {"room": room}}}
            messages = [
                *HELLO,
                ollama.Message(role="assistant", tool_calls=[call]),
                ollama.Message(role="tool", tool_name="light", content=result),
            ]
            response = client.chat(messages=messages, tools=tools, **NOISE)
            self.assertEqual(response.eval_count, 24)
            return response.prompt_eval_count

        usual = tokens_read()
        self.assertGreater(tokens_read(room="dining room"), usual)
        self.assertGreater(tokens_read(result=light("den")), usual)
        self.assertLess(tokens_read(tools=None), usual)

    def test_errors_have_a_status_and_a_plain_message(self):
        def check(status, pattern, request):
            with self.assertRaises(ollama.ResponseError) as refused:
                request()
            self.assertEqual(refused.exception.status_code, status)
            self.assertRegex(refused.exception.error, rf"^[^{{]*{pattern}")

        check(401, "key", self.connect(key="wrong").list)
        client = self.connect("--policy", "none", "-c", 32)
        check(400, "top_p", lambda: client.chat("any", HELLO, options={"top_p": 2}))
        picture = ollama.Message(role="user", images=[ollama.Image(value=b"picture")])
        check(400, "images", lambda: client.chat("any", [picture]))
        check(400, "tokens", lambda: list(client.generate("any", "#" * 100, stream=True)))
        check(404, "/api/embed", lambda: client.embed("any", "Hello"))
