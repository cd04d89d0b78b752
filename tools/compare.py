#!/usr/bin/env python3
"""Compares the speed of shears bench with llama-bench programs, and prints Markdown tables.

A machine's speed drifts, so the programs take turns in rounds, each round in another order, and a
ratio compares runs of the same round. -p, -n and -d take lists, with commas.

Example:
  tools/compare.py -m a.gguf -m b.gguf -t 2 --peer llama.cpp=path/to/llama-bench --tune best.json
"""

import argparse
import importlib.util
import itertools
import re
import shlex
from pathlib import Path

from scripts.comparison.programs import Case, Program
from scripts.comparison.report import cpu_name, tables
from scripts.comparison.rounds import Results, run_rounds
from scripts.comparison.tuning import Tuning
from scripts.script import ScriptError, exit_on_failure, make_parser


def list_programs(options: argparse.Namespace) -> list[Program]:
    shared = ("-t", str(options.threads))
    ours = (options.shears, "bench", *shlex.split(options.shears_args), *shared)
    programs = [Program("shears", ours, options.repetitions, options.warm_up)]
    for number, peer in enumerate(options.peer, 1):
        named = re.fullmatch(r"([\w.+-]+)=(.+)", peer)
        name, command = named.groups() if named else (f"peer {number}", peer)
        words = (*shlex.split(command), *shlex.split(options.peer_args), *shared)
        program = Program(name, words, options.repetitions, options.warm_up)
        programs.append(program.with_known_flags())
    if len({program.name for program in programs}) < len(programs):
        raise ScriptError("two programs have the same name")
    return programs


def list_cases(options: argparse.Namespace) -> list[Case]:
    work = [(count, 0) for count in options.n_prompt if count]
    work += [(0, count) for count in options.n_gen if count]
    cases = [
        Case(model, prompt, generated, depth)
        for model in options.model
        for depth in options.n_depth
        for prompt, generated in work
        if generated or not depth or not options.no_deep_prompts
    ]
    if not cases:
        raise ScriptError("-p, -n and -d leave nothing to measure")
    return cases


def print_report(programs: list[Program], results: Results, options: argparse.Namespace) -> None:
    heading = (
        f"{cpu_name()}; threads: {options.threads}; "
        f"rounds: {options.rounds}, of {options.repetitions} repetitions."
    )
    commands = "\n".join(f"- {each.name}: `{shlex.join(each.words)}`" for each in programs)
    print(heading, *tables(programs, results), commands, sep="\n\n", flush=True)


def compare(options: argparse.Namespace) -> None:
    if options.plot and not importlib.util.find_spec("matplotlib"):
        raise ScriptError("--plot needs matplotlib (Debian's python3-matplotlib)")
    ours, *peers = programs = list_programs(options)
    cases = list_cases(options)
    for peer, case in itertools.product(peers, cases):
        peer.command(case)  # What a peer cannot do shows before any time is spent.
    tuning = Tuning(options.tune) if options.tune else None

    results: Results = {}
    try:
        for case in cases:
            rivals = [tuning.at_its_best(peer, case) for peer in peers] if tuning else peers
            results[case] = run_rounds([ours, *rivals], case, options.rounds)
    finally:
        if results:
            print_report(programs, results, options)
    if options.plot:
        # Only now: a child's peak memory starts from this process's own.
        from scripts.plots import plot

        plot(results, options.plot)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    values = [int(part) for part in text.split(",")]
    if min(values) < 0:
        raise ValueError(text)
    return values


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("-m", "--model", action="append", required=True, help="a GGUF file; it may repeat")
    add(
        "--peer",
        action="append",
        required=True,
        metavar="[NAME=]COMMAND",
        help="the path of a llama-bench, and any arguments of its own; it may repeat",
    )
    add("--peer-args", default="", help='arguments for every peer: --peer-args="-fa 1"')
    add("--shears-args", default="", help='arguments for shears bench: --shears-args="-c 512"')
    add("-t", "--threads", type=positive, default=2, help="default: %(default)s")
    add("-p", "--n-prompt", type=counts, default="512", help="prompt lengths (default: 512)")
    add("-n", "--n-gen", type=counts, default="128", help="tokens to decode (default: 128)")
    add("-d", "--n-depth", type=counts, default="0", help="tokens read beforehand (default: 0)")
    add("--no-deep-prompts", action="store_true", help="measure prompts only at depth 0")
    add("-r", "--repetitions", type=positive, default=2, help="in one run (default: %(default)s)")
    add(
        "--no-warmup",
        dest="warm_up",
        action="store_false",
        help="add no uncounted repetition to short cases, for a model that is slow even in those",
    )
    add("--rounds", type=positive, default=5, help="default: %(default)s")
    add(
        "--tune",
        type=Path,
        metavar="FILE",
        help="run each peer at its fastest -fa, -rtr, -thp, -ctk and -ctv for each case, and keep "
        "them in FILE so that they are found only once",
    )
    add("--plot", type=Path, metavar="SVG", help="draw speed and memory against the text's length")
    return parser.parse_args()


def main() -> None:
    with exit_on_failure():
        compare(parse_options())


if __name__ == "__main__":
    main()
