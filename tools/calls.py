#!/usr/bin/env python3
"""Scores a server's tool calls on the Berkeley Function Calling Leaderboard's single-turn sets.

The server is any that speaks OpenAI's API. FOLDER has SET.jsonl and SET.answers.jsonl for each
set. A set without answers is one in which no call is right. It needs Python's jsonschema.

Example:
  tools/calls.py http://127.0.0.1:8080 FOLDER --items 100
"""

import argparse
import json
import random
import re
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jsonschema  # type: ignore[import-untyped]

from scripts.script import exit_on_failure

SETS = ["simple_python", "multiple", "parallel", "irrelevance"]
TYPE_NAMES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}

Json = dict[str, Any] | list[Any] | str | float | None
Call = tuple[str, Any]


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def as_json_schema(node: dict[str, Any]) -> dict[str, Any]:
    """The sets name types as Python does."""
    schema: dict[str, Any] = {
        k: as_json_schema(v) if isinstance(v, dict) else v for k, v in node.items()
    }
    if isinstance(schema.get("type"), str):
        schema["type"] = TYPE_NAMES.get(schema["type"], schema["type"])
    return schema


def tool_name(name: str) -> str:
    return name.replace(".", "_")


def is_same(value: Json, wanted: Json) -> bool:
    """As on the leaderboard, strings may differ in case, spaces and some punctuation."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return fits(value, wanted)
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(is_same, value, wanted))
    if isinstance(value, str) and isinstance(wanted, str):
        folded = (re.sub(r"[ ,./\-_*^]", "", s).lower().replace("'", '"') for s in (value, wanted))
        return len(set(folded)) == 1
    return bool(value == wanted)


def fits(arguments: dict[str, Any], allowed: dict[str, Any]) -> bool:
    """Each name has a list of right values, in which "" allows leaving it out."""
    lists = {name: v if isinstance(v, list) else [v] for name, v in allowed.items()}
    return all(name in arguments or "" in values for name, values in lists.items()) and all(
        any(is_same(value, wanted) for wanted in lists.get(name, []))
        for name, value in arguments.items()
    )


def is_right(calls: list[Call], answer: list[dict[str, Any]]) -> bool:
    """The calls may come in any order."""
    left = list(calls)
    for name, allowed in (pair for wanted in answer for pair in wanted.items()):
        found = [call for call in left if call[0] == tool_name(name) and fits(call[1], allowed)]
        if not found:
            return False
        left.remove(found[0])
    return not left


def ask(url: str, temperature: float, item: dict[str, Any]) -> tuple[list[Call], int]:
    """Gives the finished calls, and how many of them do not fit their schemas."""
    functions = [as_json_schema(f) | {"name": tool_name(f["name"])} for f in item["function"]]
    body = {
        "messages": item["question"][0],
        "tools": [{"type": "function", "function": function} for function in functions],
        "parallel_tool_calls": True,
        "temperature": temperature,
        "seed": 1,
        "max_tokens": 400,
    }
    request = urllib.request.Request(
        url + "/v1/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(request) as response:
            [choice] = json.load(response)["choices"]
    except urllib.error.HTTPError as error:
        print(f"{item['id']}: {error.read().decode()[:300]}")
        return [("", {})], 0
    made = [call["function"] for call in choice["message"].get("tool_calls") or []]
    if choice["finish_reason"] == "length":
        return [("", {})] * len(made), 0
    calls = [(call["name"], json.loads(call["arguments"])) for call in made]
    checks = {f["name"]: jsonschema.Draft202012Validator(f["parameters"]) for f in functions}
    return calls, sum(name not in checks or not checks[name].is_valid(a) for name, a in calls)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--items", type=int, default=100, help="of each set, drawn with the seed 1")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--clients", type=int, default=4)
    given = parser.parse_args()
    for name in given.sets:
        items = random.Random(1).sample(read_lines(given.folder / f"{name}.jsonl"), given.items)
        path = given.folder / f"{name}.answers.jsonl"
        answers = {a["id"]: a["ground_truth"] for a in (read_lines(path) if path.exists() else [])}
        with ThreadPoolExecutor(given.clients) as clients:
            results = list(clients.map(partial(ask, given.url, given.temperature), items))
        right = sum(
            is_right(calls, answers.get(item["id"], []))
            for item, (calls, _) in zip(items, results, strict=True)
        )
        made, invalid = sum(len(calls) for calls, _ in results), sum(n for _, n in results)
        print(
            f"{name}: {right} of {len(items)} right, {invalid} of {made} calls invalid", flush=True
        )


if __name__ == "__main__":
    with exit_on_failure():
        main()
