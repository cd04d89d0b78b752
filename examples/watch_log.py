#!/usr/bin/env python3
"""Labels each line of a log as it comes, with the model's confidence in the label.

Usage: tail -F app.log | watch_log.py
"""

import math
import sys

import shears

LABELS = ("success", "failure")
# A small model needs examples, and does best with two labels that are plain opposites.
SYSTEM = """You label the lines of a server's log. Answer with one word: success or failure.

Line: GET /index.html 200 in 12 ms
success
Line: cannot open /etc/app.conf: permission denied
failure
Line: worker 3 crashed with a segmentation fault
failure
Line: user maria logged out
success
Line: service started on port 80
success
Line: the update could not be installed
failure"""


def classify(model: shears.Model, line: str) -> tuple[str, float]:
    """Compares the probabilities of the labels as the reply's first token."""
    # Each line gets a chat of its own. The system prompt is read only once.
    reply = model.chat(SYSTEM).send(f"Line: {line}", max_tokens=1, top_logprobs=20, temperature=0)
    weights = dict.fromkeys(LABELS, 0.0)
    for candidate in reply.logprobs[0].top if reply.logprobs else ():
        if (word := candidate.token.strip().lower()) in weights:
            weights[word] += math.exp(candidate.logprob)
    label, total = max(LABELS, key=weights.__getitem__), sum(weights.values())
    return (label, weights[label] / total) if total else ("unknown", 0)


def main() -> None:
    model = shears.Model(memory="512M")
    for raw in sys.stdin.buffer:
        if line := raw.decode("utf-8-sig", errors="replace").strip():
            label, confidence = classify(model, line)
            print(f"{label:7} {confidence:4.0%}  {line}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except shears.Error as error:
        sys.exit(f"error: {error}")
