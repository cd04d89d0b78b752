"""OpenAI's own Python client, with nothing changed but its address."""

from typing import Literal

import openai
import pydantic
from server import ServerTest, turn

HELLO = {"model": "any", "messages": [turn("user", "Hello")], "seed": 1}
NOISE = {"max_tokens": 20, "extra_body": {"ignore_eos": True}}


class Verdict(pydantic.BaseModel):
    level: Literal["info", "error"]
    urgent: bool | None


class ClientTest(ServerTest):
    def connect(self, *flags, key="sesame"):
        """The client checks each response against its own types, and uses no proxy."""
        client = openai.OpenAI(
            base_url=self.serve("--api-key", "sesame", *flags).url + "/v1",
            api_key=key,
            http_client=openai.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=True,
        )
        self.addCleanup(client.close)
        return client

    def test_models(self):
        client = self.connect("--alias", "owner/name")
        [model] = client.models.list()
        self.assertEqual(client.models.retrieve("owner/name"), model)

    def test_a_chat_whole_and_streamed(self):
        completions = self.connect().chat.completions
        whole = completions.create(**HELLO, **NOISE)
        self.assertEqual((whole.usage.completion_tokens, whole.evicted), (20, 0))
        with completions.stream(**HELLO, **NOISE, stream_options={"include_usage": True}) as stream:
            chunks = [event.chunk for event in stream if event.type == "chunk"]
            streamed = stream.current_completion_snapshot
        self.assertEqual(streamed.choices[0].message.content, whole.choices[0].message.content)
        self.assertEqual(chunks[-1].usage, whole.usage)

    def test_a_reply_can_be_sent_back_as_it_came(self):
        completions = self.connect().chat.completions
        first = completions.create(**HELLO, **NOISE)
        for reply in first.choices[0].message, first.choices[0].message.model_dump():
            second = completions.create(
                **HELLO | {"messages": [*HELLO["messages"], reply, turn("user", "And?")]}, **NOISE
            )
            self.assertEqual(second.usage.completion_tokens, 20)

    def test_text_whole_and_streamed(self):
        client = self.connect()
        client._strict_response_validation = False  # Its type has no null for finish_reason.
        asked = {"model": "any", "prompt": "Once", "seed": 1, **NOISE}
        pieces = [
            chunk.choices[0].text for chunk in client.completions.create(**asked, stream=True)
        ]
        self.assertEqual("".join(pieces), client.completions.create(**asked).choices[0].text)

    def test_parse_gives_a_pydantic_model(self):
        completions = self.connect().chat.completions
        message = completions.parse(**HELLO, response_format=Verdict).choices[0].message
        self.assertIsInstance(message.parsed, Verdict)
        with self.assertRaises(openai.LengthFinishReasonError):
            completions.parse(**HELLO, response_format=Verdict, max_completion_tokens=3)

    def test_errors_have_their_types(self):
        with self.assertRaises(openai.AuthenticationError):
            self.connect(key="wrong").models.list()
        completions = self.connect("--policy", "none", "-c", 32).chat.completions
        with self.assertRaises(openai.BadRequestError) as refused:
            completions.create(**HELLO, n=2)
        self.assertEqual(refused.exception.param, "n")
        with self.assertRaises(openai.BadRequestError) as refused:
            completions.create(model="any", messages=[turn("user", "#" * 100)], stream=True)
        self.assertEqual(refused.exception.code, "context_length_exceeded")
