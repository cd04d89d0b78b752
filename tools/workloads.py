#!/usr/bin/env python3
"""Measures what features gain or cost, each as a ratio of runs that take turns.

  together  Tokens a second of shears serve with 8 clients, against one
  schema    Decoding speed under each schema of a folder, against none
  lines     run --lines on generated log lines, against a loop over llama-completion
  drafts    Decoding speed with drafts against without, on Spec-Bench, editing and schemas
  python    Decoding speed of the Python package, which must be installed, against shears run

Example:
  tools/workloads.py lines -m model.gguf -t 2 --llama path/to/llama-completion
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from scripts.comparison.report import cpu_name, summary
from scripts.script import ScriptError, exit_on_failure, make_parser, run

T = TypeVar("T")

CLIENTS = 8
SCHEMAS = Path(__file__).parents[1] / "tests/tools/support/schema/schemas"

SPEC_BENCH_TASKS = ("translation", "summarization", "qa", "math_reasoning", "rag")
EDITING_TASK = "Correct any spelling mistakes in this text, and change nothing else:\n\n"

LOG_TASK = "Which topic is the log line below about: disk, network or login?"
LOG_SCHEMA = {
    "type": "object",
    "properties": {"topic": {"enum": ["disk", "network", "login"]}},
    "required": ["topic"],
    "additionalProperties": False,
}
LOG_EVENTS = {
    "disk": [
        "no space left on /dev/sda{n}",
        "I/O error while writing sector {n}",
        "the file system on volume {n} is read-only",
        "hard drive {n} failed its self-test",
    ],
    "network": [
        "connection to 192.0.2.{n} timed out",
        "{n}% packet loss on eth0",
        "DNS lookup failed after {n} tries",
        "the Wi-Fi link dropped for {n} seconds",
    ],
    "login": [
        "wrong password for user guest{n}",
        "user admin{n} signed in",
        "account {n} is locked after failed attempts",
        "authentication token of user {n} expired",
    ],
}


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def shears(options: argparse.Namespace, command: str, *flags: str) -> list[str]:
    return [options.shears, command, "-m", options.model, "-t", str(options.threads), *flags]


def served_speed(url: str, clients: int) -> float:
    """From the first request to the last response, prompts included."""

    def ask(client: int) -> int:
        message = {"role": "user", "content": f"Tell story number {client}."}
        body = {"messages": [message], "max_tokens": 256, "ignore_eos": True, "seed": client}
        with direct.open(url + "/v1/chat/completions", json.dumps(body).encode()) as response:
            return int(json.load(response)["usage"]["completion_tokens"])

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ThreadPoolExecutor(clients) as pool:
        tokens, seconds = timed(lambda: sum(pool.map(ask, range(clients))))
    return tokens / seconds


def together(options: argparse.Namespace) -> None:
    command = shears(options, "serve", "--port", "0", "--parallel", str(CLIENTS), "--draft", "off")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.match(r"listening on (\S+)", line) for line in server.stderr or ())
            if (url := next(filter(None, found), None)) is None:
                raise ScriptError("the server did not start")
            rounds = [
                [served_speed(url[1], n) for n in (1, CLIENTS)] for _ in range(options.rounds)
            ]
        finally:
            server.terminate()
    print("One client:", summary([one for one, _ in rounds], 1))
    print(f"{CLIENTS} clients:", summary([many for _, many in rounds], 1))
    print("Ratio:", summary([many / one for one, many in rounds], 2))


def as_shown(schema: object) -> str:
    compact = json.dumps(schema, separators=(",", ":"), ensure_ascii=False)
    return "\n\nAnswer in JSON that fits this schema: " + compact


def schema(options: argparse.Namespace) -> None:
    """The free reply has the same prompt, and as many tokens."""

    def reply(*flags: str) -> tuple[int, float]:
        command = shears(options, "run", "--json", "-s", "1", "--draft", "off", *flags)
        result = json.loads(run(command).out)
        return result["generated_tokens"], result["decode_tps"]

    prompt, ratios = "Make up an example.", []
    for _ in range(options.rounds):
        held_seconds = free_seconds = 0.0
        for path in sorted(SCHEMAS.glob("*.json")):
            tokens, speed = reply("-p", prompt, "-j", str(path), "-n", "100")
            if tokens < 2:
                continue
            shown = prompt + as_shown(json.loads(path.read_bytes()))
            held_seconds += tokens / speed
            free_seconds += tokens / reply("-p", shown, "--ignore-eos", "-n", str(tokens))[1]
        ratios.append(free_seconds / held_seconds)
    print("Speed under a schema, against none:", summary(ratios, 3))


def log_line(draw: random.Random) -> tuple[str, str]:
    topic = draw.choice(list(LOG_EVENTS))
    event = draw.choice(LOG_EVENTS[topic]).format(n=draw.randrange(1, 100))
    return f"{draw.randrange(24):02}:{draw.randrange(60):02} node{draw.randrange(9)} {event}", topic


def topics_by_shears(options: argparse.Namespace, texts: list[str]) -> list[str]:
    with tempfile.NamedTemporaryFile("w") as file:
        print(*texts, sep="\n", file=file, flush=True)
        flags = ("--lines", "-f", file.name, "-p", LOG_TASK, "-j", json.dumps(LOG_SCHEMA))
        out = run(shears(options, "run", *flags, "--temp", "0")).out
    return [json.loads(line)["value"]["topic"] for line in out.splitlines()]


def topics_by_llama(options: argparse.Namespace, texts: list[str]) -> list[str]:
    command = [options.llama, "-m", options.model, "-t", str(options.threads), "-c", "256"]
    command += ["--jinja", "-st", "--no-warmup", "--no-display-prompt", "--temp", "0"]
    command += ["-j", json.dumps(LOG_SCHEMA), "-p"]
    replies = [run([*command, f"{LOG_TASK}{as_shown(LOG_SCHEMA)}\n\n{text}"]).out for text in texts]
    return [json.JSONDecoder().raw_decode(reply.strip())[0]["topic"] for reply in replies]


def lines(options: argparse.Namespace) -> None:
    if not options.llama:
        raise ScriptError("lines needs --llama")
    draw = random.Random(1)
    truth: list[str] = []
    ours: list[str] = []
    theirs: list[str] = []
    ratios = []
    for _ in range(options.rounds):
        cases = [log_line(draw) for _ in range(options.lines // options.rounds)]
        texts = [text for text, _ in cases]
        by_shears, our_seconds = timed(partial(topics_by_shears, options, texts))
        by_llama, their_seconds = timed(partial(topics_by_llama, options, texts))
        truth += [topic for _, topic in cases]
        ours += by_shears
        theirs += by_llama
        ratios.append(their_seconds / our_seconds)

    def alike(first: list[str], second: list[str]) -> int:
        return sum(a == b for a, b in zip(first, second, strict=True))

    print(f"Of {len(truth)} lines, Shears has {alike(ours, truth)} right,", end=" ")
    print(f"llama.cpp {alike(theirs, truth)}, and they agree on {alike(ours, theirs)}.")
    print("Speed against the loop:", summary(ratios, 1))


def spec_bench_tasks(path: Path, count: int) -> dict[str, list[str]]:
    """The first turns of `count` questions of each task. MT-Bench's categories are one."""
    tasks: dict[str, list[str]] = {}
    for question in map(json.loads, path.read_text().splitlines()):
        task = question["category"] if question["category"] in SPEC_BENCH_TASKS else "mt_bench"
        tasks.setdefault(task, []).append(question["turns"][0])
    return {task: random.Random(1).sample(prompts, count) for task, prompts in tasks.items()}


def gain_from_drafts(options: argparse.Namespace, task: str, cases: list[list[str]]) -> float:
    """Each case is the flags of one reply, which is made without drafts and with them in turn."""
    common = ("--json", "-s", "1", "-n", str(options.tokens), "--temp", str(options.temperature))
    seconds = {"off": 0.0, "auto": 0.0}
    tokens = accepted = 0
    for index, flags in enumerate(cases):
        replies = {
            mode: json.loads(run(shears(options, "run", *common, "--draft", mode, *flags)).out)
            for mode in sorted(seconds, reverse=index % 2 == 0)
        }
        if replies["off"]["text"] != replies["auto"]["text"]:
            raise ScriptError(f"drafts changed reply {index} of {task}")
        if replies["off"]["generated_tokens"] < 2:
            continue
        for mode, reply in replies.items():
            seconds[mode] += reply["generated_tokens"] / reply["decode_tps"]
        tokens += replies["auto"]["generated_tokens"]
        accepted += replies["auto"]["accepted_tokens"]
    gain = seconds["off"] / seconds["auto"]
    print(f"{task}: {gain:.2f}; {accepted} of {tokens} tokens were drafted", flush=True)
    return gain


def drafts(options: argparse.Namespace) -> None:
    if not options.questions:
        raise ScriptError("drafts needs --questions")
    tasks = spec_bench_tasks(options.questions, options.prompts)
    gains = [
        gain_from_drafts(options, task, [["-p", prompt] for prompt in prompts])
        for task, prompts in tasks.items()
    ]
    print(f"Geometric mean: {statistics.geometric_mean(gains):.2f}")
    articles = [prompt.removeprefix("Summarize: ")[:600] for prompt in tasks["summarization"]]
    gain_from_drafts(options, "editing", [["-p", EDITING_TASK + text] for text in articles])
    held = [["-p", "Make up an example.", "-j", str(p)] for p in sorted(SCHEMAS.glob("*.json"))]
    gain_from_drafts(options, "schemas", held)


def seconds_of_output(command: list[str]) -> tuple[bytes, float]:
    """What a program prints, and the time from its first byte to its last."""
    text, times = b"", []
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    ) as process:
        while process.stdout is not None and (piece := process.stdout.read(4096)):
            text += piece
            times.append(time.perf_counter())
    if process.returncode != 0:
        raise ScriptError(f"{command[0]} failed")
    return text, times[-1] - times[0]


def python(options: argparse.Namespace) -> None:
    """Both stream the same greedy reply. Drafts are off, since they depend on timing."""
    prompt, tokens = "Write a long story.", options.tokens
    flags = ("-p", prompt, "--temp", "0", "-n", str(tokens), "--ignore-eos", "--draft", "off")
    program = f"""if True:
        import shears
        model = shears.Model({options.model!r}, threads={options.threads}, flags=["--draft", "off"])
        sampling = dict(temperature=0, max_tokens={tokens}, ignore_eos=True)
        for piece in model.chat().stream({prompt!r}, **sampling):
            print(piece, end="", flush=True)
        print(flush=True)"""
    commands = [shears(options, "run", *flags), [sys.executable, "-c", program]]
    ratios = []
    for round_ in range(options.rounds):
        order = (0, 1) if round_ % 2 == 0 else (1, 0)
        results = {index: seconds_of_output(commands[index]) for index in order}
        if results[0][0].strip() != results[1][0].strip():
            raise ScriptError("the two replies differ")
        ratios.append(results[0][1] / results[1][1])
    print("Python's speed, against the program's:", summary(ratios, 3))


def main() -> None:
    workloads = {work.__name__: work for work in (together, schema, lines, drafts, python)}
    parser = make_parser(__doc__ or "")
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("-m", "--model", required=True, help="a GGUF file")
    parser.add_argument("-t", "--threads", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--lines", type=int, default=500, help="in all rounds together")
    parser.add_argument("--llama", help="the llama-completion program")
    parser.add_argument("--questions", type=Path, help="Spec-Bench's question.jsonl")
    parser.add_argument("--prompts", type=int, default=10, help="of each of its tasks")
    parser.add_argument("--tokens", type=int, default=256, help="the most of a reply to one")
    parser.add_argument("--temperature", type=float, default=0)
    options = parser.parse_args()
    print(f"{cpu_name()}; threads: {options.threads}; as median (lowest to highest).", flush=True)
    with exit_on_failure():
        workloads[options.workload](options)


if __name__ == "__main__":
    main()
