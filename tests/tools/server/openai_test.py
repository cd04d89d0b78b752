"""OpenAI's own Python client, with nothing changed but its address."""

import json
import math
from typing import Literal

import openai
import pydantic
from server import ServerTest, turn

HELLO = {"model": "any", "messages": [turn("user", "Hello")], "seed": 1}
NOISE = {"max_tokens": 20, "extra_body": {"ignore_eos": True}}


class Verdict(pydantic.BaseModel):
    level: Literal["info", "error"]
    urgent: bool | None


# The tiny model writes noise, so a call must be required, and its arguments few.
VERDICT = openai.pydantic_function_tool(Verdict)
CALLING = {"tools": [VERDICT], "tool_choice": "required", "parallel_tool_calls": False}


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
        whole = self.connect().chat.completions.create(**HELLO, **NOISE)
        self.assertEqual((whole.usage.completion_tokens, whole.evicted), (20, 0))
        completions = self.connect().chat.completions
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

    def test_a_tool_round_trip_whole_and_streamed(self):
        completions = self.connect().chat.completions
        [whole] = completions.create(**HELLO, **CALLING).choices
        with completions.stream(**HELLO, **CALLING) as stream:
            [streamed] = stream.get_final_completion().choices

        def answer_to(choice, result):
            [call] = choice.message.tool_calls
            returned = turn("tool", result) | {"tool_call_id": call.id}
            messages = [*HELLO["messages"], choice.message, returned]
            answer = completions.create(**HELLO | {"messages": messages}, **NOISE, tools=[VERDICT])
            return answer.choices[0].message.content

        for choice in whole, streamed:
            self.assertEqual(choice.finish_reason, "tool_calls")
            self.assertEqual(choice.message.tool_calls[0].function.name, "Verdict")
        self.assertEqual(
            streamed.message.tool_calls[0].function.parsed_arguments.model_dump(),
            json.loads(whole.message.tool_calls[0].function.arguments),
        )
        self.assertEqual(answer_to(streamed, "filed"), answer_to(whole, "filed"))
        self.assertNotEqual(answer_to(whole, "The archive is shut."), answer_to(whole, "filed"))

    def test_parse_gives_the_arguments_of_a_call_as_a_pydantic_model(self):
        [choice] = self.connect().chat.completions.parse(**HELLO, **CALLING).choices
        [call] = choice.message.tool_calls
        self.assertIsInstance(call.function.parsed_arguments, Verdict)

    def test_logprobs_of_a_chat_whole_and_streamed(self):
        completions = self.connect().chat.completions
        asked = {**HELLO, **NOISE, "temperature": 0, "logprobs": True, "top_logprobs": 3}
        tokens = completions.create(**asked).choices[0].logprobs.content
        self.assertEqual([len(token.top_logprobs) for token in tokens], [3] * 20)
        for token in tokens:
            best = token.top_logprobs[0]
            self.assertEqual((token.bytes, token.logprob), (best.bytes, best.logprob))
            self.assertLess(sum(math.exp(one.logprob) for one in token.top_logprobs), 1)
        pieces = [chunk.choices[0].logprobs for chunk in completions.create(**asked, stream=True)]
        self.assertEqual([token for piece in pieces if piece for token in piece.content], tokens)

    def test_echo_scores_the_prompt(self):
        client = self.connect()
        client._strict_response_validation = False  # Its type has no null for the first token.
        scored = client.completions.create(
            model="any", prompt="Once upon a time", echo=True, logprobs=1, max_tokens=0
        )
        [choice] = scored.choices
        first, *others = choice.logprobs.token_logprobs
        self.assertEqual((choice.text, first), ("Once upon a time", None))
        self.assertEqual(len(others), scored.usage.prompt_tokens - 1)
        self.assertLess(max(others), 0)

    def test_several_choices_whole_and_streamed(self):
        completions = self.connect().chat.completions
        whole = completions.create(**HELLO, **NOISE, n=3)
        texts = {choice.index: choice.message.content for choice in whole.choices}
        self.assertEqual((len(set(texts.values())), whole.usage.completion_tokens), (3, 60))
        with completions.stream(**HELLO, **NOISE, n=3) as stream:
            streamed = stream.until_done().current_completion_snapshot.choices
        self.assertEqual({choice.index: choice.message.content for choice in streamed}, texts)

    def test_errors_have_their_types(self):
        with self.assertRaises(openai.AuthenticationError):
            self.connect(key="wrong").models.list()
        completions = self.connect("--policy", "none", "-c", 32).chat.completions
        with self.assertRaises(openai.BadRequestError) as refused:
            completions.create(**HELLO, n=0)
        self.assertEqual(refused.exception.param, "n")
        with self.assertRaises(openai.BadRequestError) as refused:
            completions.create(model="any", messages=[turn("user", "#" * 100)], stream=True)
        self.assertEqual(refused.exception.code, "context_length_exceeded")
