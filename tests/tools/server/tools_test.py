"""Tool calls through the server. The tiny model writes noise, so its calls must be required."""

import json
import unittest

from server import ServerTest, asking, cached_in, turn
from tiny_program import text_of

try:
    import jsonschema
except ImportError:
    jsonschema = None

PARAMETERS = {
    "light": {
        "type": "object",
        "properties": {"on": {"type": "boolean"}, "room": {"enum": ["hall", "den"]}},
        "required": ["on", "room"],
    },
    "timer": {
        "type": "object",
        "properties": {
            "label": {"type": "string", "maxLength": 4},
            "minutes": {"type": "integer", "minimum": 1, "maximum": 90},
        },
        "required": ["minutes"],
    },
}
TOOLS = [
    {"type": "function", "function": {"name": n, "parameters": p}} for n, p in PARAMETERS.items()
]

# It opens a thought itself, drops earlier ones, and writes calls as Qwen3.5 does.
TEMPLATE = """{% if tools %}<|im_start|>system
{{ tools | tojson }}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% for c in m.tool_calls %}<tool_call>
<function={{ c.function.name }}>
{% for name, value in c.function.arguments | items %}<parameter={{ name }}>
{{ value }}
</parameter>
{% endfor %}</function>
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{{ '<think>' if enable_thinking }}{% endif %}"""
OWN = ["--chat-template-file", "own.jinja"]
AT_ONCE = {"reasoning_effort": "none"}


def calling(messages="Go", **fields):
    one = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
    return asking(messages, **one | {"max_tokens": 2000, "ignore_eos": False} | fields)


def named(name):
    return {"type": "function", "function": {"name": name}}


def message_in(response):
    return response["choices"][0]["message"]


def calls_in(response):
    return [
        (c["function"]["name"], json.loads(c["function"]["arguments"]))
        for c in message_in(response).get("tool_calls", [])
    ]


class ToolsTest(ServerTest):
    def setUp(self):
        super().setUp()
        self.write("own.jinja", TEMPLATE)

    @unittest.skipUnless(jsonschema, "this Python has no jsonschema")
    def test_every_finished_call_fits_its_tool(self):
        for flags in [], OWN:
            server, names, counts = self.serve(flags), set(), set()
            for seed in range(12):
                response = server.complete(
                    calling(
                        seed=seed,
                        temperature=2,
                        top_k=0,
                        top_p=1,
                        min_p=0,
                        parallel_tool_calls=True,
                        **AT_ONCE,
                    )
                )
                counts.add(len(calls_in(response)))
                for name, arguments in calls_in(response):
                    jsonschema.validate(arguments, PARAMETERS[name])
                    names.add(name)
            self.assertEqual(names, set(PARAMETERS))
            self.assertGreater(max(counts), 1)

    def test_every_form_of_tool_choice(self):
        server = self.serve()
        for name in PARAMETERS:
            allowed = {
                "type": "allowed_tools",
                "allowed_tools": {"mode": "required", "tools": [named(name)]},
            }
            for choice in named(name), allowed:
                response = server.complete(calling(tool_choice=choice))
                self.assertEqual([call[0] for call in calls_in(response)], [name])
                self.assertEqual(response["choices"][0]["finish_reason"], "tool_calls")
                self.assertIsNone(message_in(response)["content"])
        plain = server.complete(asking("Go"))
        self.assertEqual(
            server.complete(asking("Go", tools=TOOLS, tool_choice="none"))["choices"],
            plain["choices"],
        )
        offered = server.complete(asking("Go", tools=TOOLS))
        self.assertEqual((calls_in(offered), plain["pinned"]), ([], 0))
        self.assertGreater(offered["pinned"], 100)

    def test_the_older_form_and_custom_tools(self):
        server = self.serve()
        functions = [tool["function"] for tool in TOOLS]
        [choice] = server.complete(
            asking("Go", functions=functions, function_call={"name": "light"}, max_tokens=500)
        )["choices"]
        self.assertEqual(
            (choice["finish_reason"], choice["message"]["function_call"]["name"]),
            ("function_call", "light"),
        )
        result = {"role": "function", "name": "light", "content": "Done"}
        server.complete(
            asking([turn("user", "Go"), choice["message"], result], functions=functions)
        )

        note = {"type": "custom", "custom": {"name": "note"}}
        body = calling(tools=[note], tool_choice=note, logit_bias={3 + ord('"'): 3})
        [whole] = message_in(server.complete(body))["tool_calls"]
        [[streamed]] = [
            d for c in server.stream(body) if (d := c["choices"][0]["delta"].get("tool_calls"))
        ]
        self.assertEqual(
            (streamed["custom"], set(whole["custom"])), (whole["custom"], {"name", "input"})
        )

    def test_a_stream_names_a_call_and_then_gives_its_arguments(self):
        server = self.serve()
        chunks = [chunk["choices"][0] for chunk in server.stream(calling())]
        first, *rest = [c for chunk in chunks for c in chunk["delta"].get("tool_calls", [])]
        self.assertEqual((first["index"], first["type"], first["id"][:5]), (0, "function", "call_"))
        self.assertEqual({tuple(piece) for piece in rest}, {("function", "index")})
        arguments = "".join(piece["function"]["arguments"] for piece in (first, *rest))
        self.assertEqual(
            [(first["function"]["name"], json.loads(arguments))],
            calls_in(server.complete(calling())),
        )
        self.assertEqual(chunks[-1]["finish_reason"], "tool_calls")

    def test_a_call_that_is_cut_off_is_no_call(self):
        response = self.serve().complete(calling(stop='"on"', tool_choice=named("light")))
        self.assertEqual(
            (calls_in(response), response["choices"][0]["finish_reason"]), ([], "length")
        )

    def test_a_fault_in_a_tool_is_named(self):
        server = self.serve()
        unique = {"name": "f", "parameters": {"properties": {"a": {"not": {}}}, "required": ["a"]}}
        for fields, code, param in [
            ({"tools": [named("a b")]}, "invalid_value", "tools[0].function.name"),
            ({"tools": TOOLS * 2}, "invalid_value", "tools[2].function.name"),
            ({"tools": [{"type": "web_search"}]}, "invalid_value", "tools[0].type"),
            (
                {"tools": [{"function": unique}]},
                "invalid_json_schema",
                "tools[0].function.parameters",
            ),
            ({"tool_choice": named("other")}, "invalid_value", "tool_choice.function.name"),
        ]:
            with self.subTest(fields=fields):
                self.check_error(server.post(calling() | fields), 400, code, param)

    def test_a_chat_goes_on_after_arguments_that_are_no_object(self):
        server = self.serve(OWN)

        def prompt_tokens(arguments):
            call = {"function": {"name": "light", "arguments": arguments}}
            reply = turn("assistant", None) | {"tool_calls": [call]}
            body = asking([turn("user", "a"), reply, turn("tool", "Not JSON")], max_tokens=0)
            return server.complete(body)["usage"]["prompt_tokens"]

        self.assertEqual(prompt_tokens("null"), prompt_tokens("{}"))
        self.assertEqual(prompt_tokens('{"on":'), prompt_tokens({"arguments": '{"on":'}))

    def test_a_bound_may_take_all_64_bits(self):
        count = {"type": "integer", "minimum": 0, "maximum": 2**64 - 1}
        parameters = {"properties": {"count": count}, "required": ["count"]}
        body = calling(tools=[{"function": {"name": "f", "parameters": parameters}}], **AT_ONCE)
        [(_, arguments)] = calls_in(self.serve(OWN).complete(body))
        self.assertIn(arguments["count"], range(2**64))

    def test_what_ollamas_clients_write_is_taken(self):
        server = self.serve()

        def prompt_tokens(messages, parameters, **options):
            tools = [{"function": {"name": "f", "parameters": {"type": "object"} | parameters}}]
            body = {"messages": messages, "tools": tools, "stream": False}
            body["options"] = {"num_predict": 1} | options
            return server.complete(body, "/api/chat")["prompt_eval_count"]

        self.assertEqual(
            prompt_tokens(
                [{"role": "system"}, turn("User", "a") | {"timestamp": 1}],
                {"properties": {"a": {"type": "string, integer", "enum": None}}, "required": None},
                temperature=2.5,
                repeat_last_n=100_000,
            ),
            prompt_tokens(
                [turn("system", ""), turn("user", "a")],
                {"properties": {"a": {"type": ["string", "integer"]}}},
            ),
        )

    def test_the_prompt_is_what_the_template_renders(self):
        server = self.serve(OWN)
        body = calling(**AT_ONCE)
        reply = message_in(server.complete(body))
        tools = [
            {"type": "function", "function": {"name": n, "description": "", "parameters": p}}
            for n, p in PARAMETERS.items()
        ]
        body = asking([*body["messages"], reply, turn("tool", "Done")], tools=tools, max_tokens=0)
        prompt = self.shears("template", "-f", "-", OWN, given=json.dumps(body), threads=None)[0]
        rendered = server.complete({"prompt": prompt, "max_tokens": 0}, "/v1/completions")
        self.assertEqual(
            server.complete(body)["usage"]["prompt_tokens"], rendered["usage"]["prompt_tokens"]
        )

    def test_a_chat_is_reused_with_calls_thoughts_and_recall_and_replies_as_a_fresh_one(self):
        for flags in ["-c", 128], ["-c", 128, *OWN]:
            server, messages, recalled = self.serve(flags), [], 0
            for said, fields in [
                ("My uncle breeds pigeons.", calling(**AT_ONCE)),
                (text_of(900), asking("", tools=TOOLS)),
                ("What does my uncle breed?", calling(**AT_ONCE)),
                ("Thanks.", asking("", tools=TOOLS)),
                ("And my uncle?", calling(**AT_ONCE)),
            ]:
                messages.append(turn("user", said))
                while messages[-1]["role"] != "assistant":
                    body = (
                        fields if messages[-1]["role"] == "user" else asking("", tools=TOOLS)
                    ) | {"messages": messages}
                    response, fresh = server.complete(body), self.serve(flags).complete(body)
                    for name in "evicted", "recalled_tokens":
                        self.assertEqual(response[name], fresh[name])
                    reply, other = message_in(response), message_in(fresh)
                    self.assertEqual(
                        (reply | {"tool_calls": calls_in(response)}),
                        other | {"tool_calls": calls_in(fresh)},
                    )
                    if len(messages) > 1:
                        self.assertLess(
                            response["usage"]["prompt_tokens"] - cached_in(response),
                            len(messages[-1]["content"]) + 60,
                        )
                    recalled += response["recalled_tokens"]
                    messages.append(reply)
                    for call in reply.get("tool_calls", []):
                        function = call["function"]
                        function["arguments"] = json.dumps(
                            json.loads(function["arguments"]), indent=3
                        )
                        messages.append(turn("tool", "Done") | {"tool_call_id": call["id"]})
            self.assertGreater(recalled, 0)
