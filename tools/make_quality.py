#!/usr/bin/env python3
"""Measures what small caches cost, and writes docs/quality.md and its plots.

It needs Debian's python3-matplotlib, 8 GiB of memory for each of --jobs, and these files:
  --texts  pg19-ID.txt for the books 4047, 9931, 3754 and 5962 of PG-19's test set, and
           wikitext-2-test.txt
  --tasks  hellaswag-val-2000.txt, piqa-valid.jsonl, piqa-valid-labels.lst, winogrande-dev.jsonl
           and mathqa-4choice.jsonl, in the layouts of docs/eval.md
"""

import argparse
from pathlib import Path
from string import Template

from scripts.plots import plot_policies
from scripts.quality.figures import Figures
from scripts.quality.runner import Runner
from scripts.quality.suite import Suite
from scripts.script import exit_on_failure, make_parser

ROOT = Path(__file__).parents[1]


def parse_options() -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--texts", type=Path, required=True)
    add("--tasks", type=Path, required=True)
    add("--models", type=Path, help="files such as 135M-f16.gguf (default: pull them from the hub)")
    results = Path.home() / ".cache/shears-quality"
    add("--results", type=Path, default=results, help="delete this folder to measure again")
    add("--jobs", type=int, default=1, help="commands to run at once; they share the cores")
    add("--no-measure", action="store_true", help="leave out the rows that have no result yet")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    suite = Suite(options.texts.resolve(), options.tasks.resolve(), ROOT)
    profiles = ROOT.resolve() / "models/profiles"
    runner = Runner(options.shears, options.models, options.results, max(options.jobs, 1), profiles)
    with exit_on_failure():
        runner.measure(suite.essential_runs() if options.no_measure else suite.runs())

    figures = Figures(suite, runner)
    plot_policies(figures.curves(), ROOT / "docs/quality/policies.svg")
    page = Template((ROOT / "tools/scripts/quality/page.md").read_text())
    (ROOT / "docs/quality.md").write_text(page.substitute(figures.parts()))


if __name__ == "__main__":
    main()
