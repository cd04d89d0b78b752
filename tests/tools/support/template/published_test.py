"""Compares Shears with Python's Jinja, byte for byte, on expressions.txt and published templates.

Usage: published_test.py WRITE_CHAT FOLDER... The published templates are not part of this project.
"""

import datetime
import json
import re
import subprocess
import sys
from pathlib import Path


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


SYSTEM = [turn("system", "Be brief. ")]
FIRST = [turn("user", " \u00a0Why is\n\nthe sky <b>'blue'?\u3000\n")]
MORE = [turn("assistant", "Light scatters. "), turn("user", "\nAnd at dusk? ")]
THOUGHT = [turn("assistant", "<think>\nHm.\n</think>\n\nIt scatters."), MORE[1]]
REASONED = [turn("assistant", "It scatters.", reasoning_content="Hm."), MORE[1]]
TOOLS = [
    tool(
        "weather",
        "Tells a city's \"weather\".\nIt's for Zürich & <others>.",
        city={"type": "string", "description": "Its name"},
        unit={"type": "string", "description": "Of heat", "enum": ["C", "F"], "default": "C"},
        days={"type": "array", "description": "Ahead", "items": {"type": "integer"}},
    ),
    tool("dim", "Dims the light.", to={"type": "number", "description": "A share", "maximum": 1.0}),
]
CALLS = [call(1, "weather", city="Zürich", days=[1, 2]), call(2, "dim", to=0.25, now=True)]
RESULTS = [
    turn("tool", '{"heat": 21.5}', tool_call_id="call00001", name="weather"),
    turn("tool", "Done.", tool_call_id="call00002", name="dim"),
]
ONE_CALL = [turn("assistant", "", tool_calls=CALLS[:1]), RESULTS[0]]
TWO_CALLS = [turn("assistant", "I will.", tool_calls=CALLS, reasoning_content="Hm."), *RESULTS]

PLAIN = [
    {"messages": start + FIRST + rest} for start in ([], SYSTEM) for rest in ([], MORE, 2 * MORE)
]
REQUESTS = [
    *PLAIN,
    {"messages": FIRST + THOUGHT},
    {"messages": FIRST + REASONED},
    {"messages": FIRST + MORE[:1], "add_generation_prompt": False},
    *(
        {"messages": start + FIRST + rest, "tools": TOOLS}
        for start in ([], SYSTEM)
        for rest in ([], ONE_CALL, TWO_CALLS, ONE_CALL + MORE)
    ),
]


def compile_template(source):
    """As transformers does. Returns None if Jinja cannot."""
    from jinja2 import TemplateError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message):
        raise TemplateError(message)

    def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
        layout = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
        return json.dumps(value, ensure_ascii=ensure_ascii, **layout)

    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = tojson
    jinja.globals.update(raise_exception=refuse, strftime_now=datetime.date(2025, 3, 5).strftime)
    try:
        return jinja.from_string(re.sub(r"({%-? *)(end)?generation", r"\1\2with", source))
    except (TemplateError, SyntaxError):
        return None


def render(template, request, reasoning):
    """Returns None if Jinja cannot."""
    request = {"tools": None, "add_generation_prompt": True, **json.loads(json.dumps(request))}
    for message in request["messages"]:
        for each in message.get("tool_calls", []):
            each["function"]["arguments"] = json.loads(each["function"]["arguments"])
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    try:
        return template.render(**request, **tokens, documents=None, enable_thinking=reasoning)
    except Exception:
        return None


def write_chats(program, cases):
    done = subprocess.run(
        [program], input=json.dumps(cases).encode(), stdout=subprocess.PIPE, check=True
    )
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(results) == len(cases)
    return results


def show(name, expected, found):
    same = 0
    while (
        isinstance(found, str)
        and expected
        and same < len(found)
        and expected[: same + 1] == found[: same + 1]
    ):
        same += 1
    start = max(same - 60, 0)
    found = found[start : same + 80] if isinstance(found, str) else found
    print(f"{name}:\n  Jinja  {expected and expected[start : same + 80]!r}\n  Shears {found!r}")


def check_expressions(program):
    """Each line is a template. Both give the same text for it, or both fail."""
    lines = (Path(__file__).parent / "expressions.txt").read_text().splitlines()
    sources = [line.replace("⏎", "\n") for line in lines]
    cases = [{"template": each, "reasoning": True, "requests": REQUESTS[-1:]} for each in sources]
    faults = 0
    for source, result in zip(sources, write_chats(program, cases), strict=True):
        template = compile_template(source)
        expected = template and render(template, REQUESTS[-1], True)
        found = result["chats"][0]["rendered"] if "chats" in result else result
        if expected != (found if isinstance(found, str) else None):
            faults += 1
            show(source, expected, found)
    print(f"{len(sources)} expressions, {faults} of them different")
    return faults


def check_stream(name, request, expected, streamed, reasoning):
    """A format that gives no warning differs only as docs/templates.md says."""
    if not reasoning:
        expected = re.sub(r"<think>\n\Z", "<think>\n\n</think>\n\n", expected)
        expected = re.sub(r"<think>\Z", "<think></think>", expected)
    is_dropped = request["messages"][0] == SYSTEM[0] and "Be brief." not in expected
    if streamed == expected or is_dropped:
        return 0
    show(f"{name}, streamed", expected, streamed)
    return 1


def check_served(name, request, expected, served, syntax):
    """The server's prompt is the template's, and only the template's own bytes are parsed."""
    if served is None:
        return 0  # It has no format, which was reported.
    if "failure" in served:
        show(f"{name}, served", "", served)
        return 1
    text, parsed = served["text"], served["parsed"]
    faults = [mark for mark in ("<b>", "<others>", "Zürich", "Be brief", "Done.") if mark in parsed]
    control = re.compile(r"<[|\uff5c][^<>\s]+>|\[/?[A-Z_]+\]")
    faults += ["markup as text"] * (control.findall(text) != control.findall(parsed))
    faults += [served["roles"]] * (
        request in PLAIN and not re.fullmatch("s?(ua)+", served["roles"])
    )
    if "results" in served:
        results = served["results"].replace("call10000", "call00001")
        faults += ["an opening without tools"] * ("Dims the light" not in served["opening"])
        faults += [f"the results {results!r}"] * (
            not text.endswith(results) or "21.5" not in results or "Zürich" in results
        )
    has_system = request["messages"][0] != SYSTEM[0] or "Be brief." in expected
    has_calls = any(message.get("tool_calls") for message in request["messages"])
    is_native = "tools" not in request or (
        syntax and (not has_calls or "Zürich" in expected.split("blue")[-1])
    )
    today = datetime.date(2025, 3, 5).strftime("%Y") in expected
    expected = expected.removeprefix("<s>")
    if has_system and is_native and not today and not text.removeprefix("<s>").startswith(expected):
        faults.append("other text")
    if faults:
        show(f"{name}, served with {faults}", expected, text.removeprefix("<s>"))
    return len(faults)


def check_published(program, paths):
    cases = [
        {"template": path.read_text(), "reasoning": reasoning, "requests": REQUESTS}
        for path in paths
        for reasoning in (True, False)
    ]
    results = iter(write_chats(program, cases))
    faults = compared = 0
    rendered, refused = set(), set()
    for path in paths:
        template = compile_template(path.read_text())
        for reasoning, result in zip((True, False), results, strict=False):
            chats = result.get("chats", [{"rendered": result}] * len(REQUESTS))
            format_ = result.get("format", result)
            if reasoning and format_.get("difference") != "":
                print(f"{path.name}: {format_}")
            if reasoning and isinstance(result.get("calls"), str) and result["calls"]:
                print(f"{path.name} calls tools as {result['calls']}")
            if result.get("is_checked") and format_.get("name", "jinja").startswith("jinja"):
                faults += 1
                print(f"{path.name} is among the checked templates, but has no built-in format")
            for request, chat in zip(REQUESTS, chats, strict=True):
                expected = template and render(template, request, reasoning)
                if expected is None:
                    continue
                compared += 1
                rendered.add(path)
                faults += check_served(
                    path.name, request, expected, chat.get("served"), result.get("calls")
                )
                if not isinstance(chat["rendered"], str):
                    refused.add(path)
                    show(path.name, "", chat["rendered"])
                elif chat["rendered"] != expected:
                    faults += 1
                    show(path.name, expected, chat["rendered"])
                elif request in PLAIN and format_.get("difference") == "":
                    faults += check_stream(
                        path.name, request, expected, chat["streamed"], reasoning
                    )
    print(
        f"{compared} chats of the {len(rendered)} of {len(paths)} templates that Jinja renders:",
        f"{faults} differ, and {len(refused)} templates are refused",
    )
    return faults + len(refused)


def main():
    program, *folders = sys.argv[1:]
    try:
        compile_template("")
    except ImportError:
        print("SKIPPED: the comparison with Jinja needs Python's jinja2")
        sys.exit(77)
    faults = check_expressions(program)
    paths = sorted(path for folder in folders for path in Path(folder).glob("*.jinja"))
    if paths:
        faults += check_published(program, paths)
    else:
        print(f"SKIPPED: the published templates are not in {', '.join(folders)}")
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
