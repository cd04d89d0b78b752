#!/usr/bin/env python3
"""Checks that Shears computes with quantized weights as accurately as llama.cpp does.

Each runtime is compared with itself on the same weights as floats, so the KL is the cost of its
arithmetic alone. The status is 1 if Shears's is over the limit for any file.

Example:
  tools/accuracy.py --llama path/to/llama.cpp/bin -f book.txt q4_0.gguf q4_k_m.gguf
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

from scripts.comparison.report import table
from scripts.script import ScriptError, exit_on_failure, make_parser, run

MOST_RATIO = 1.1
NEGLIGIBLE_KL = 0.002


def llama_kl(options: argparse.Namespace, model: str, floats: Path) -> float:
    command = [str(options.llama / "llama-perplexity"), "-f", options.file, "-t", options.threads]
    command += ["-c", options.tokens, "-b", options.tokens, "--chunks", "1"]
    command += ["--kl-divergence-base", str(floats.with_suffix(".logits"))]
    run([*command, "-m", str(floats)])
    # A build with BLAS would multiply larger batches as floats.
    output = run([*command, "-m", model, "--kl-divergence", "-ub", "16"])
    found = re.search(r"^Mean +KLD: +(-?\d+\.\d+)", output.out + output.err, re.MULTILINE)
    if not found:
        raise ScriptError(f"llama-perplexity gave no KL for {model}:\n{output.err[-2000:]}")
    return float(found[1])


def shears_kl(options: argparse.Namespace, model: str, floats: Path) -> float:
    command = [options.shears, "perplexity", "-f", options.file, "-t", options.threads, "--json"]
    command += ["--tokens", options.tokens, "-c", options.tokens, "--policy", "none"]
    command += ["-ctk", "f16", "-ctv", "f16"]
    return float(json.loads(run([*command, "-m", model, "--kl-model", str(floats)]).out)["kl"])


def measure(options: argparse.Namespace, model: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        floats = Path(folder, "floats.gguf")
        quantize = str(options.llama / "llama-quantize")
        run([quantize, "--allow-requantize", model, str(floats), "F32", options.threads])
        return shears_kl(options, model, floats), llama_kl(options, model, floats)


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("models", nargs="+", metavar="GGUF")
    add("--llama", type=Path, required=True, help="the folder of llama-quantize and the others")
    add("-f", "--file", required=True, help="a text of at least twice --tokens")
    add("--tokens", default="1024", help="the second half is scored (default: %(default)s)")
    add("-t", "--threads", default="2", help="default: %(default)s")
    options = parser.parse_args()
    options.llama = options.llama.resolve()
    return options


def check(options: argparse.Namespace) -> bool:
    """Prints each row as it is known."""
    print(table(["File", "Shears", "llama.cpp", "Within the limit"], []), flush=True)
    all_within = True
    for model in options.models:
        ours, theirs = measure(options, model)
        within = ours < NEGLIGIBLE_KL or ours <= MOST_RATIO * theirs
        verdict = "yes" if within else "no"
        print(f"| {Path(model).name} | {ours:.4f} | {theirs:.4f} | {verdict} |", flush=True)
        all_within &= within
    return all_within


def main() -> None:
    with exit_on_failure():
        sys.exit(0 if check(parse_options()) else 1)


if __name__ == "__main__":
    main()
