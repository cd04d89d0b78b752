"""What a request can ask for beside a reply: choices, probabilities and thoughts."""

import json
import math

from server import TEXT, ServerTest, asking, text_in, turn

TURN_START, FIRST_BYTE = 1, 3
THINKING = ["--chat-template", "chatml-think"]


def completing(prompt, **fields):
    return {"prompt": prompt, "max_tokens": 8, "seed": 1, "ignore_eos": True} | fields


def only(letter):
    return {str(FIRST_BYTE + ord(letter)): 100}


class ChoicesTest(ServerTest):
    def test_each_choice_is_the_reply_of_its_own_seed_and_prompt(self):
        server = self.serve()
        body = completing(["Once", "Twice"], n=2, stream_options={"include_usage": True})
        alone = [
            server.complete(completing(p, seed=s), TEXT) for p in body["prompt"] for s in (1, 2)
        ]
        whole, (*chunks, last) = server.complete(body, TEXT), server.stream(body, TEXT)
        self.assertEqual(
            [(c["index"], c["text"]) for c in whole["choices"]],
            list(enumerate(map(text_in, alone))),
        )
        for index, response in enumerate(alone):
            pieces = [c["choices"][0]["text"] for c in chunks if c["choices"][0]["index"] == index]
            self.assertEqual("".join(pieces), text_in(response))
        prompts = sum(response["usage"]["prompt_tokens"] for response in alone[::2])
        for usage in whole["usage"], last["usage"]:
            self.assertEqual((usage["prompt_tokens"], usage["completion_tokens"]), (prompts, 32))

    def test_best_of_keeps_the_likeliest(self):
        server = self.serve()
        choices = server.complete(completing("Once", n=5, logprobs=0), TEXT)["choices"]
        best = max(choices, key=lambda choice: sum(choice["logprobs"]["token_logprobs"]))
        [kept] = server.complete(completing("Once", best_of=5), TEXT)["choices"]
        self.assertEqual((kept["text"], kept["logprobs"]), (best["text"], None))

    def test_a_request_that_could_outgrow_the_plan_is_refused(self):
        server = self.serve("-np", 1, "--queue", 0)
        body = asking("a", n=128, logprobs=True, top_logprobs=20, max_tokens=4096)
        self.check_error(server.post(body), 413, "request_too_large")
        self.assertEqual(server.post(body | {"max_tokens": 2})[0], 200)

    def test_an_echo_counts_against_the_plan(self):
        server = self.serve("-np", 1, "--queue", 0)
        body = {"prompt": [0] * 300_000, "echo": True, "max_tokens": 0}
        self.check_error(server.post(body, "/v1/completions"), 413, "request_too_large")

    def test_what_each_prompt_repeats_counts_against_the_body(self):
        server = self.serve()
        body = {"prompt": ["a"] * 128, "question": "q " * 5000, "max_tokens": 0}
        self.check_error(server.post(body, "/v1/completions"), 413, "request_too_large")


class ProbabilitiesTest(ServerTest):
    def test_they_are_the_models_own_and_those_of_run(self):
        server = self.serve()
        body = asking("Why?", logprobs=True, top_logprobs=20)
        response = server.complete(body)
        entries = response["choices"][0]["logprobs"]["content"]
        spelled = b"".join(bytes(entry["bytes"]) for entry in entries if entry["id"] >= FIRST_BYTE)
        self.assertEqual(spelled.decode(errors="replace"), text_in(response))
        for entry in entries:
            top = [other["logprob"] for other in entry["top_logprobs"]]
            self.assertEqual((top, len(top)), (sorted(top, reverse=True), 20))
            self.assertLessEqual(entry["logprob"], top[0])
            self.assertLess(sum(map(math.exp, top)), 1.0001)
        streamed = [c["choices"][0]["logprobs"] for c in server.stream(body)]
        self.assertEqual([e for some in streamed if some for e in some["content"]], entries)

        sampling = ["-n", 24, "-s", 1, "--ignore-eos", "--logprobs"]
        lined = json.loads(self.shears("run", "--lines", "-f", "-", sampling, given="Why?\n")[0])
        for ran in self.json("run", "-p", "Why?", sampling), lined:
            for ours, theirs in zip(ran["logprobs"], entries, strict=True):
                self.assertEqual(ours["token"], theirs["token"])
                self.assertAlmostEqual(ours["logprob"], theirs["logprob"], places=4)
        self.assertIn("--json", self.shears("run", "-p", "a", "--logprobs", status=2)[1])

    def test_an_echo_scores_a_prompt_as_generating_it_did(self):
        server = self.serve("-c", 64)
        first = server.complete(asking("a", logprobs=True, max_tokens=100))["choices"][0]
        ids = [entry["id"] for entry in first["logprobs"]["content"]]
        [made] = server.complete(
            completing(ids[:90], logprobs=1, echo=True, max_tokens=1, logit_bias=only("x")), TEXT
        )["choices"]
        longer = [*ids[:90], FIRST_BYTE + ord("x")]
        [scored] = server.complete(completing(longer, logprobs=1, echo=True, max_tokens=0), TEXT)[
            "choices"
        ]
        self.assertEqual(scored, made)
        self.assertEqual(len(scored["logprobs"]["tokens"]), 91)
        self.assertEqual(
            [scored["logprobs"][name][0] for name in ("token_logprobs", "top_logprobs")],
            [None, None],
        )
        echoed = server.complete(completing("Once", echo=True, logprobs=0), TEXT)["choices"][0]
        self.assertEqual(
            echoed["text"], "Once" + text_in(server.complete(completing("Once"), TEXT))
        )
        self.assertEqual(echoed["logprobs"]["text_offset"][0], 0)

    def test_a_bias_changes_the_draw_of_its_own_request(self):
        server = self.serve("-np", 1)
        free = text_in(server.complete(asking("a")))
        self.assertEqual(text_in(server.complete(asking("a", logit_bias=only("x")))), "x" * 24)
        banned = [[FIRST_BYTE + ord("x"), 100], [FIRST_BYTE + ord("x"), False]]
        self.assertNotIn(
            "x", text_in(server.complete(asking("a", logit_bias=banned, repeat_penalty=1.1)))
        )
        self.assertEqual(text_in(server.complete(asking("a"))), free)


class ControlTokensTest(ServerTest):
    def test_a_prompt_may_spell_one_and_a_message_may_not(self):
        server = self.serve()
        spelled, as_ids = (
            server.complete(completing(p), TEXT)
            for p in ("<|im_start|>x", [TURN_START, FIRST_BYTE + ord("x")])
        )
        self.assertEqual(
            (text_in(spelled), spelled["usage"]["prompt_tokens"]), (text_in(as_ids), 2)
        )
        plain, marked = (
            server.complete(asking(t))["usage"]["prompt_tokens"] for t in ("x", "x<|im_start|>")
        )
        self.assertGreater(marked, plain + 5)

    def test_a_stop_may_spell_one(self):
        server = self.serve()
        for stop, tokens, reason in ("<|im_start|>", 1, "stop"), ("never", 24, "length"):
            response = server.complete(asking("a", logit_bias={TURN_START: 100}, stop=stop))
            self.assertEqual(
                (
                    text_in(response),
                    response["usage"]["completion_tokens"],
                    response["choices"][0]["finish_reason"],
                ),
                ("", tokens, reason),
            )


class ThinkingTest(ServerTest):
    def test_a_thought_that_the_template_opens_is_not_the_answer(self):
        server = self.serve(THINKING)
        body = asking("a", logit_bias=only("x"))
        message = server.complete(body)["choices"][0]["message"]
        self.assertEqual((message["reasoning_content"], message["content"]), ("x" * 24, ""))
        deltas = [chunk["choices"][0]["delta"] for chunk in server.stream(body)]
        self.assertEqual("".join(d.get("reasoning_content", "") for d in deltas), "x" * 24)
        self.assertEqual(text_in(server.complete(body | {"reasoning_format": "none"})), "x" * 24)

    def test_each_request_chooses_whether_to_think(self):
        on, off = (self.serve(THINKING, "--reasoning", mode) for mode in ("on", "off"))
        for server, other, thinks in (on, off, False), (off, on, True):
            expected = other.complete(asking("a"))["choices"]
            self.assertEqual("reasoning_content" in expected[0]["message"], thinks)
            for fields in (
                {"reasoning_effort": "low" if thinks else "none"},
                {"chat_template_kwargs": {"enable_thinking": thinks}},
            ):
                self.assertEqual(server.complete(asking("a", **fields))["choices"], expected)

    def test_a_last_message_of_the_assistant_goes_on(self):
        server = self.serve()
        messages = [turn("user", "a"), turn("assistant", "It is ban")]
        prompt = "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nIt is ban"
        expected = text_in(server.complete(completing(prompt, max_tokens=24), TEXT))
        for fields in {}, {"continue_final_message": True, "add_generation_prompt": False}:
            self.assertEqual(text_in(server.complete(asking(messages, **fields))), expected)
        self.assertNotEqual(
            text_in(server.complete(asking(messages, continue_final_message=False))), expected
        )
