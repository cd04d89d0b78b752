"""What the server reads again when a request shares its start with an earlier one."""

from server import TEXT, ServerTest, asking, cached_in, text_in, turn
from tiny_program import text_of

FACT = "My uncle breeds pigeons."
QUESTION = "What does my uncle breed?"


def chat_ending_with(question):
    talk = [FACT, "Fine.", "Go on.", text_of(900), question]
    return [turn(("user", "assistant")[i % 2], text) for i, text in enumerate(talk)]


def read_in(response):
    return response["usage"]["prompt_tokens"] - cached_in(response)


def result_in(response):
    names = "evicted", "pinned", "recalled_tokens"
    return text_in(response), response["usage"]["prompt_tokens"], [response[n] for n in names]


class ReuseTest(ServerTest):
    def reused(self, server, flags, body, *path):
        """Holds the response to that of a server that has seen nothing."""
        response = server.complete(body, *path)
        fresh = self.serve(flags).complete(body, *path)
        self.assertEqual(cached_in(fresh), 0)
        self.assertEqual(result_in(response), result_in(fresh))
        return response

    def test_a_last_message_that_is_regenerated_or_edited_is_all_that_is_read(self):
        flags = ["-c", 128]
        server = self.serve(flags)
        first = server.complete(asking(chat_ending_with(QUESTION)))
        self.assertGreater(first["evicted"], 300)
        for question, recalls in (QUESTION, True), ("Which planet?", False), (QUESTION, True):
            server.complete(asking("Another client's chat."))
            again = self.reused(server, flags, asking(chat_ending_with(question), seed=2))
            self.assertLess(read_in(again), len(question) + 25)
            self.assertEqual(again["recalled_tokens"] > 0, recalls)

    def test_without_room_for_a_checkpoint_the_history_is_read_again(self):
        plan = self.json("plan", "-c", 128, "--parallel", 4)
        flags = ["-c", 128, "--memory", plan["total_bytes"] - 1]
        self.assertGreater(plan["checkpoint_bytes"], plan["kv_bytes"])
        self.assertEqual(self.json("plan", flags, "--parallel", 4)["checkpoint_bytes"], 0)
        server = self.serve(flags)
        server.complete(asking(chat_ending_with("Which planet?"), max_tokens=0))
        self.assertGreater(
            read_in(self.reused(server, flags, asking(chat_ending_with(QUESTION)))), 500
        )

    def test_a_system_prompt_is_reused_up_to_its_first_difference(self):
        flags = ["-c", 192]
        server = self.serve(flags)

        def at(time, text):
            return asking([turn("system", f"{'x' * 90} It is {time}."), turn("user", text)])

        server.complete(at("9:15", text_of(900)))
        self.assertGreater(cached_in(self.reused(server, flags, at("9:16", "Hello"))), 100)

    def test_a_raw_prompt_is_reused_while_nothing_has_touched_it(self):
        flags = ["--policy", "window"]
        server = self.serve(flags)
        body = {"max_tokens": 8, "seed": 1, "ignore_eos": True}
        server.complete(body | {"prompt": "x" * 100 + " one"}, TEXT)
        response = self.reused(server, flags, body | {"prompt": "x" * 100 + " two"}, TEXT)
        self.assertGreaterEqual(cached_in(response), 99)

    def test_a_question_steers_alike_for_any_chunk_and_after_any_request(self):
        messages = [turn("system", text_of(700)), turn("user", text_of(1200))]
        body = asking(messages, question="How far?")
        server = self.serve("-c", 128, "-b", 16)
        for earlier in messages, [*messages, turn("assistant", "Far."), turn("user", "And?")]:
            server.complete(asking(earlier))
            self.reused(server, ["-c", 128], body)

    def test_a_chat_beyond_the_history_leaves_later_ones_reusable(self):
        server = self.serve("-c", 128, "--history", 2000, "--parallel", 1)
        rule = turn("system", "Be brief.")
        server.complete(asking([rule, turn("user", text_of(5000))]))
        body = asking([rule, *chat_ending_with("Which planet?")])
        server.complete(body)
        self.assertLess(read_in(server.complete(body)), 40)

    def test_no_client_recalls_what_another_said(self):
        flags = ["-c", 128, "--parallel", 1]
        server = self.serve(flags)
        server.complete(asking(chat_ending_with(QUESTION)))
        other = [turn("user", "My day was long."), *chat_ending_with(QUESTION)[1:]]
        self.assertEqual(self.reused(server, flags, asking(other))["recalled_tokens"], 0)
