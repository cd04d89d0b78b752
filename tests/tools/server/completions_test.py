"""What the server replies, and what it reuses."""

import json
from concurrent.futures import ThreadPoolExecutor

from server import CHAT, TEXT, ServerTest, asking, cached_in, text_in, turn
from tiny_program import text_of

SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
SAMPLING = ["-n", 24, "-s", 1, "--ignore-eos"]


def held_to(schema):
    return {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}


class RepliesTest(ServerTest):
    def test_a_reply_is_that_of_run(self):
        server = self.serve("-c", 256)
        for path, body, flags in [
            (CHAT, asking("Why?"), ["-p", "Why?"]),
            (CHAT, asking([turn("system", "Be"), turn("user", "a")]), ["-sys", "Be", "-p", "a"]),
            (CHAT, asking("<|im_end|>"), ["-p", "<|im_end|>"]),
            (
                TEXT,
                {"prompt": "Once", "max_tokens": 24, "seed": 1, "ignore_eos": True},
                ["-no-cnv", "-p", "Once"],
            ),
        ]:
            with self.subTest(body=body):
                served, ran = server.complete(body, path), self.json("run", flags, SAMPLING)
                self.assertEqual(text_in(served), ran["text"])
                self.assertEqual(served["usage"]["prompt_tokens"], ran["prompt_tokens"])
                self.assertEqual(served["usage"]["total_tokens"], ran["prompt_tokens"] + 24)
                self.assertEqual(served["choices"][0]["finish_reason"], "length")

    def test_a_reply_ends_at_its_limit(self):
        body = {"prompt": "Once", "max_tokens": 1 << 20, "ignore_eos": True}
        served = self.serve("-c", 32).complete(body, TEXT)
        self.assertEqual(served["choices"][0]["finish_reason"], "length")
        self.assertAlmostEqual(len(text_in(served).encode()), 1 << 17, delta=64)

    def test_a_question_steers_as_in_run(self):
        cache = ["-c", 128, "--max-pinned", 16]
        server, document = self.serve(cache), text_of(3000).strip()
        self.write("document", document)
        ran = self.json("run", "-f", "document", "-p", "How far?", cache, SAMPLING)
        served = server.complete(asking(document, question="How far?"))
        self.assertEqual((text_in(served), served["evicted"]), (ran["text"], ran["evicted"]))

        asked = document + " How far?"
        plain, steered = (server.complete(asking(asked, question=q)) for q in (None, "How far?"))
        self.assertEqual(plain["usage"]["prompt_tokens"], steered["usage"]["prompt_tokens"])
        plain, steered = (
            server.complete(asking(asked + " Far.", question=q)) for q in (None, "How far?")
        )
        self.assertLess(plain["usage"]["prompt_tokens"], steered["usage"]["prompt_tokens"])

    def test_a_stream_has_the_same_text_and_says_what_was_evicted(self):
        server = self.serve("-c", 64)
        body = asking(text_of(2000), stream_options={"include_usage": True})
        whole, (*chunks, last) = server.complete(body), self.serve("-c", 64).stream(body)
        deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
        self.assertEqual(deltas[0]["role"], "assistant")
        self.assertEqual("".join(delta.get("content", "") for delta in deltas), text_in(whole))
        self.assertEqual(chunks[-1]["choices"][0]["finish_reason"], "length")
        self.assertEqual((last["choices"], last["usage"]), ([], whole["usage"]))
        self.assertEqual(last["evicted"], whole["evicted"])
        self.assertTrue(all(chunk["evicted"] > 0 for chunk in chunks))
        self.assertEqual(server.complete(asking("hi", max_tokens=1))["evicted"], 0)

    def test_a_stop_string_ends_the_reply_before_it(self):
        server = self.serve()
        text = text_in(server.complete(asking("Go", max_tokens=100)))
        stop = next(letter for letter in text[20:] if letter.isascii() and letter.isalpha())
        for given in stop, ["never this", stop]:
            stopped = server.complete(asking("Go", max_tokens=100, stop=given))
            self.assertEqual(text_in(stopped), text.split(stop)[0])
            self.assertEqual(stopped["choices"][0]["finish_reason"], "stop")

    def test_replies_differ_only_without_a_seed(self):
        server = self.serve()
        for seed, kinds in (5, 1), (None, 3), (-1, 3):
            replies = {text_in(server.complete(asking("Go", seed=seed))) for _ in range(3)}
            self.assertEqual(len(replies), kinds)

    def test_a_reply_fits_the_response_format_and_the_next_is_free(self):
        server = self.serve("-np", 1)
        free = text_in(server.complete(asking("Go")))
        held = server.complete(asking("Go", response_format=held_to(SCHEMA), max_tokens=500))
        self.assertIn(json.loads(text_in(held)), [{"ok": True}, {"ok": False}])
        self.assertEqual(held["choices"][0]["finish_reason"], "stop")
        cut = server.complete(asking("Go", response_format={"type": "json_object"}, max_tokens=1))
        self.assertEqual((text_in(cut), cut["choices"][0]["finish_reason"]), ("{", "length"))
        stopped = server.complete(
            asking("Go", response_format=held_to(SCHEMA), stop=":", max_tokens=500)
        )
        self.assertEqual(stopped["choices"][0]["finish_reason"], "length")
        self.assertEqual(text_in(server.complete(asking("Go"))), free)

    def test_the_model_is_shown_the_description_of_a_schema(self):
        server, described = self.serve(), held_to(SCHEMA)
        described["json_schema"]["description"] = "Whether all is well"
        short, long = (
            server.complete(asking("Go", response_format=f))["usage"]["prompt_tokens"]
            for f in (held_to(SCHEMA), described)
        )
        self.assertLess(short, long)

    def test_a_model_that_can_think_does_not_under_a_schema(self):
        body = asking("Go", response_format=held_to(SCHEMA))
        on, off = (
            self.serve("--chat-template", "chatml-think", "--reasoning", mode)
            for mode in ("on", "off")
        )
        self.assertEqual(on.complete(body)["usage"], off.complete(body)["usage"])
        self.assertNotEqual(on.complete(asking("Go"))["usage"], off.complete(asking("Go"))["usage"])

    def test_parts_and_harmless_fields_change_nothing(self):
        server = self.serve()
        parts = [{"type": "text", "text": text} for text in ("a ", "b", "c")]
        spelled_out = asking(
            [turn("user", parts) | {"name": "Ann"}],
            model="any",
            n=1,
            user="u",
            tools=[],
            logprobs=False,
            audio=None,
            max_tokens=24.0,
            max_completion_tokens=-1,
            cache_prompt=False,
            typical_p=1.0,
            mirostat_tau=5,
            logit_bias=[],
            response_format={"type": "text"},
        )
        self.assertEqual(
            text_in(server.complete(spelled_out)), text_in(server.complete(asking("a b\nc")))
        )

    def test_flags_are_defaults_and_n_is_a_limit(self):
        flagged = self.serve("-sys", "Be brief", "-n", 5, "-s", 1, "--alias", "small")
        ours = flagged.complete(asking("Go", seed=None))
        messages = [turn("developer", "Be brief"), turn("user", "Go")]
        self.assertEqual(
            text_in(ours), text_in(self.serve().complete(asking(messages, max_tokens=5)))
        )
        self.assertEqual(ours["model"], "small")

    def test_a_field_that_is_wrong_or_unsupported_is_named(self):
        server = self.serve()
        image = [turn("user", [{"type": "image_url"}])]
        for fields, code, param in [
            ({"n": 0}, "invalid_value", "n"),
            ({"top_logprobs": 2}, "invalid_value", "top_logprobs"),
            ({"logit_bias": {"a": 5}}, "invalid_value", "logit_bias"),
            ({"logit_bias": {"99999": 5}}, "invalid_value", "logit_bias"),
            ({"tools": [{}]}, "missing_required_parameter", "tools[0].function"),
            ({"tool_choice": "required"}, "invalid_value", "tool_choice"),
            ({"audio": {}}, "unsupported_parameter", "audio"),
            ({"continue_final_message": True}, "invalid_value", "continue_final_message"),
            ({"mirostat": 1}, "unsupported_parameter", "mirostat"),
            ({"messages": None}, "missing_required_parameter", "messages"),
            ({"messages": []}, "invalid_value", "messages"),
            ({"messages": [3]}, "invalid_type", "messages[0]"),
            ({"messages": [turn("robot", "")]}, "invalid_value", "messages[0].role"),
            ({"messages": image}, "invalid_value", "messages[0].content[0].type"),
            ({"temperature": "hot"}, "invalid_value", "temperature"),
            ({"top_p": 1.5}, "invalid_value", "top_p"),
            ({"max_tokens": -2}, "invalid_value", "max_tokens"),
            ({"max_tokens": 1.5}, "invalid_value", "max_tokens"),
            ({"seed": 2**63}, "invalid_value", "seed"),
            ({"stop": ["x"] * 17}, "invalid_value", "stop"),
            ({"stop": "a\0"}, "invalid_value", "stop"),
            ({"stream": 1}, "invalid_value", "stream"),
            ({"response_format": {"type": "xml"}}, "invalid_value", "response_format.type"),
            ({"response_format": held_to({"not": {}})}, "invalid_json_schema", "response_format"),
        ]:
            with self.subTest(fields=fields):
                self.assertIn(
                    param, self.check_error(server.post(asking("a", **fields)), 400, code, param)
                )
        for prompt in "", [], [-1], [1, "a"], [[10**9]], 5, ["a"] * 129:
            self.check_error(server.post({"prompt": prompt}, TEXT), 400, "invalid_value", "prompt")

    def test_an_overflow_under_the_policy_none_is_named(self):
        server = self.serve("--policy", "none", "-c", 64)
        for stream in False, True:
            refused = server.post(asking(text_of(1000), stream=stream))
            self.check_error(refused, 400, "context_length_exceeded", "messages")
        filled = server.complete(asking("a", max_tokens=1000))
        self.assertEqual(filled["choices"][0]["finish_reason"], "length")
        self.assertLess(filled["usage"]["completion_tokens"], 64)

    def test_a_long_system_prompt_is_pinned_in_part_and_the_response_says_so(self):
        server = self.serve("-c", 128, "-np", 2)
        whole = server.complete(asking([turn("system", text_of(40)), turn("user", "a")]))
        self.assertGreater(whole["pinned"], 20)
        self.assertNotIn("warning", whole)

        body = asking([turn("system", text_of(3000)), turn("user", "a")])
        first, second = server.complete(body), server.complete(body)
        self.assertEqual(first["pinned"], (128 - 26) * 3 // 4)
        self.assertLess(first["usage"]["prompt_tokens"] - first["pinned"] - first["unpinned"], 30)
        self.assertIn(f"only the first {first['pinned']} ", first["warning"])
        self.assertEqual(text_in(second), text_in(first))
        self.assertGreaterEqual(cached_in(second), first["pinned"] + first["unpinned"])


class ReuseTest(ServerTest):
    def test_a_conversation_that_goes_on_reads_only_what_is_new(self):
        server = self.serve("-c", 64, "-np", 2)
        messages, held = [turn("user", text_of(900))], 0
        for i in range(5):
            response = server.complete(asking(messages))
            self.assertGreaterEqual(cached_in(response), held)
            if held:
                self.assertLess(response["usage"]["prompt_tokens"] - cached_in(response), 40)
            held = response["usage"]["prompt_tokens"]
            messages += [turn("assistant", text_in(response)), turn("user", f"And {i}?")]

    def test_another_byte_or_question_is_another_conversation(self):
        server = self.serve("-np", 8)
        reply = turn("assistant", text_in(server.complete(asking("abc"))))
        for first, question, is_held in (
            ("abd", None, False),
            ("abc", "So?", False),
            ("abc", None, True),
        ):
            body = asking([turn("user", first), reply, turn("user", "d")], question=question)
            self.assertEqual(cached_in(server.complete(body)) > 0, is_held)

    def test_an_earlier_question_or_schema_leaves_nothing_in_a_later_reply(self):
        for fields in {"question": "Why?"}, {"response_format": held_to(SCHEMA)}:
            used, fresh = self.serve(), self.serve()
            first = used.complete(asking("abc", **fields))
            more = asking(
                [turn("user", "abc"), turn("assistant", text_in(first)), turn("user", "d")]
            )
            after, alone = used.complete(more), fresh.complete(more)
            self.assertEqual(text_in(after), text_in(alone))
            self.assertEqual(after["usage"]["prompt_tokens"], alone["usage"]["prompt_tokens"])

    def test_no_kind_of_request_changes_the_reply_to_another(self):
        rule, user = turn("system", "Be brief."), turn("user", "a")
        fields = {"seed": 1, "ignore_eos": True, "max_tokens": 8}
        requests = [
            (asking(messages, **fields, **more), CHAT)
            for messages in (
                [rule],
                [rule, user],
                [user],
                [turn("system", ""), user],
                [turn("system", "")],
                [rule, turn("assistant", None)],
            )
            for more in ({}, {"question": "A secret?"}, {"response_format": held_to(SCHEMA)})
        ] + [({"prompt": prompt} | fields, TEXT) for prompt in ("Once", "Once upon")]

        def result(server, request):
            response = server.complete(*request)
            return text_in(response), response["usage"]["prompt_tokens"]

        server = self.serve("-c", 256, "-np", 1)
        alone = []
        for request in requests:
            server.complete({"prompt": "Raw text clears the pins"}, TEXT)
            alone.append(result(server, request))
        for earlier in requests:
            for request, expected in zip(requests, alone, strict=True):
                server.complete(*earlier)
                self.assertEqual(result(server, request), expected, (earlier, request))

    def test_a_shared_system_prompt_is_read_once_and_changes_no_reply(self):
        def body(system, user):
            return asking([turn("system", system), turn("user", user)])

        for slots in 1, 3:
            used, fresh = (self.serve("-c", 128, "-np", slots) for _ in range(2))
            used.complete(body("Be very brief.", text_of(3000)))
            shared, alone = (
                server.complete(body("Be very brief.", "b")) for server in (used, fresh)
            )
            self.assertEqual(text_in(shared), text_in(alone))
            self.assertGreater(cached_in(shared), 10)
            self.assertEqual(cached_in(alone), 0)
            other = used.complete(body("Be very brief!", "b"))
            self.assertLess(cached_in(other), cached_in(shared))

    def test_what_keep_pins_reaches_no_other_client(self):
        used, fresh = (self.serve("--keep", 30, "-np", 1) for _ in range(2))
        used.complete(asking("A secret, and more of it than is pinned"))
        after, alone = (server.complete(asking("b")) for server in (used, fresh))
        self.assertEqual((text_in(after), cached_in(after)), (text_in(alone), 0))

    def test_each_of_eight_clients_at_once_gets_the_reply_that_it_gets_alone(self):
        bodies = [
            asking(
                [turn("system", f"Rule {i % 2}"), turn("user", text_of(50 + 400 * i))],
                seed=i,
                max_tokens=300,
            )
            | ({"response_format": held_to(SCHEMA)} if i == 3 else {})
            for i in range(8)
        ]
        alone = [text_in(self.serve("-c", 64, "-np", 1).complete(body)) for body in bodies]
        self.assertEqual(len(set(alone)), 8)
        for slots in 8, 3:
            server = self.serve("-c", 64, "-np", slots)
            with ThreadPoolExecutor(8) as clients:
                self.assertEqual(
                    [text_in(r) for r in clients.map(server.complete, 2 * bodies)], 2 * alone
                )
