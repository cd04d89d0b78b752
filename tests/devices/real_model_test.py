"""Runs the static program under QEMU with SmolLM2-135M, beside the program of this machine.

Usage: real_model_test.py QEMU STATIC_PROGRAM HOST_PROGRAM CACHE BOOK
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "real"))
import hub

qemu, program, host, cache, book = sys.argv[1:]


def skip(reason):
    print("SKIPPED:", reason)
    sys.exit(77)


for needed in host, book:
    if not Path(needed).exists():
        skip(f"there is no {needed}")


def pull(weights):
    os.environ["SHEARS_CACHE"] = cache
    return hub.pull(host, "HuggingFaceTB/SmolLM2-135M-Instruct", "--type", weights)


with tempfile.TemporaryDirectory() as device:
    shutil.copy(program, Path(device, "shears"))
    shutil.copy(pull("q8_0"), Path(device, "model.gguf"))
    emulated = [shutil.which(qemu), "-cpu", os.environ["QEMU_CPU"], "./shears"]

    def run(command, *arguments, text=b""):
        words = [*command, *arguments, "-m", "model.gguf", "-t", "1", "--json"]
        output = subprocess.check_output(words, cwd=device, env={}, input=text)
        print(output.decode(), flush=True)
        return json.loads(output)

    prompt = "The ferry left the harbour before the fog had lifted, and most of the passengers "
    prompt += "stayed below. The surveyor had come a long way. She lived in the capital of France,"
    greedy = ["run", "-no-cnv", "-n", "12", "--temp", "0"]
    reply = run(emulated, *greedy, "-p", prompt, "-c", "32")
    assert reply["kernels"] == os.environ["SHEARS_EXPECTED_KERNELS"]
    assert reply["evicted"] > 0
    assert "Paris" in reply["text"]

    # This machine reads a text and saves it, with the built-in profile. The device finds the name
    # only in the state, since it does not read that part of the prompt.
    entry = "Captain Oswald Pike wrote on day {} that the tide came in and went out again. "
    story = "".join(entry.format(day) for day in range(16))
    saving = [*greedy, "-c", "128", "--prompt-cache", "state"]
    assert run([host], *saving, "-p", story)["evicted"] > 0
    asking = [*saving, "--prompt-cache-ro", "-p", story + "Captain"]
    there, here = run(emulated, *asking), run([host], *asking)
    assert there["cached_tokens"] == here["cached_tokens"] > 256
    assert "Oswald Pike" in here["text"]
    assert "Oswald Pike" in there["text"]

    # Quantized weights round their activations, which alone parts x86's own ISAs by 2% here. So the
    # reference is the scalar kernels, which every host has. Floats are far slower to emulate, and
    # allow a far tighter bound.
    bound = 0.01
    if os.environ["QEMU_CPU"] == "cortex-a7":
        shutil.copy(pull("f16"), Path(device, "model.gguf"))
        bound = 0.001
    flags = shlex.split("perplexity -f - --tokens 256 --policy none -c 256 -ctk f16 -ctv f16")
    text = Path(book).read_bytes()[20_000:24_000].decode(errors="ignore").encode()
    ratio = (
        run(emulated, *flags, text=text)["perplexity"]
        / run([host], *flags, "--isa", "scalar", text=text)["perplexity"]
    )
    print(f"The ratio of the perplexities is {ratio:.4f}")
    assert abs(ratio - 1) <= bound
