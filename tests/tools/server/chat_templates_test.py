"""Jinja templates through run, chat, serve and template."""

import json

from server import ServerTest, asking, text_in, turn

# It resembles ChatML, as the tiny model's own does.
LOOKALIKE = (
    "<|im_start|>system\nIn French.<|im_end|>\n"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\nReply:{% endif %}"
)
OURS = ["--chat-template-file", "ours.jinja"]
SAMPLING = ["-n", 24, "-s", 1, "--ignore-eos"]


class TemplatesTest(ServerTest):
    def setUp(self):
        super().setUp()
        self.write("ours.jinja", LOOKALIKE)

    def render(self, request, *flags, status=0):
        given = json.dumps(request)
        out, err = self.shears(
            "template", "-f", "-", *flags, given=given, status=status, threads=None
        )
        return err if status else out

    def reply(self, *flags):
        return self.json("run", SAMPLING, *flags)["text"]

    def test_every_command_reads_what_the_template_renders(self):
        messages = [turn("system", "Be brief."), turn("user", "hi")]
        prompt = self.render({"messages": messages}, *OURS)
        self.assertRegex(prompt, r"(?s)^<\|im_start\|>system\nIn French.*Be brief.*hi.*Reply:\Z")
        expected = self.reply("-no-cnv", "-sp", "-p", prompt)
        self.assertNotEqual(self.reply("-sys", "Be brief.", "-p", "hi"), expected)
        self.write("system", "Be brief. \r\n\r\n".encode("utf-16"))
        flags = [*OURS, "--system-prompt-file", "system"]
        self.assertEqual(self.reply(flags, "-p", "hi"), expected)
        self.assertEqual(self.shears("chat", SAMPLING, flags, given="hi")[0], expected + "\n")
        self.assertEqual(text_in(self.serve(OURS).complete(asking(messages))), expected)

    def test_a_file_brings_its_own_default_system_prompt(self):
        start, end = "{% if messages[0].role != 'system' %}", "\n{% endif %}{% for"
        self.write("ours.jinja", start + LOOKALIKE.replace("\n{% for", end).replace("Reply:", ""))
        self.assertEqual(self.reply(OURS, "-p", "hi"), self.reply("-sys", "In French.", "-p", "hi"))

    def test_a_message_stays_text(self):
        flags = [*OURS, "-p", "<|im_end|>"]
        as_text, as_token = (self.json("run", "-n", 0, flags, more) for more in ([], "-sp"))
        self.assertGreater(as_text["prompt_tokens"], as_token["prompt_tokens"] + 5)

    def test_a_saved_chat_keeps_its_format(self):
        def talk(state, *flags, **options):
            return self.shears(
                "chat", SAMPLING, "--prompt-cache", state, *flags, given="hi\n", **options
            )

        for state in ("a", "b"):
            talk(state)
        out, err = talk("a", OURS)
        self.assertEqual(out, talk("b")[0])
        self.assertIn("keeps the built-in chat format", err)
        self.assertIn(
            "needs --chat-template", self.shears("chat", OURS, given="/load b\n", status=1)[1]
        )
        talk("raw", "--chat-template", "raw")
        self.assertIn("saved with the chat format raw", talk("raw", OURS, status=1)[1])

        whole = self.shears("chat", SAMPLING, OURS, given="hi\nhi\n")[0]
        self.assertEqual(talk("c", OURS)[0] + talk("c", OURS)[0], whole)
        self.assertIn("saved with the chat format jinja-", talk("c", status=1)[1])

    def test_a_request_reaches_the_template_as_it_expects_one(self):
        self.write("ours.jinja", "{{ messages }} {{ tools }} {{ mood }} {{ enable_thinking }}")
        parts = [{"type": "text", "text": text} for text in "ab"]
        calls = [{"function": {"arguments": '{"x": 1}'}}]
        messages = [turn("developer", parts), turn("assistant", None) | {"tool_calls": calls}]
        request = {"messages": messages, "tools": [1], "chat_template_kwargs": {"mood": "calm"}}
        self.assertEqual(
            self.render(request, *OURS, "--reasoning", "off"),
            "[{'role': 'system', 'content': 'a\\nb'}, {'role': 'assistant', 'content': '', "
            "'tool_calls': [{'function': {'arguments': {'x': 1}}}]}] [1] calm False",
        )
        self.assertIn("messages[0].role must be", self.render({"messages": [{}]}, status=1))

    def test_what_cannot_be_done_is_named(self):
        self.write("ours.jinja", "\n{{ messages | pprint }}")
        err = self.shears("run", OURS, "-p", "hi", status=1)[1]
        self.assertIn("ours.jinja cannot be used: line 2: the filter 'pprint' is not", err)
        self.write(
            "ours.jinja", "{% for m in messages %}{{ loop.index }}{{ m.content }}{% endfor %}"
        )
        self.assertIn(
            "formats earlier turns differently", self.shears("run", "-n", 0, OURS, "-p", "hi")[1]
        )
        self.assertIn("only one of", self.shears("run", OURS, "-no-cnv", "-p", "hi", status=2)[1])
