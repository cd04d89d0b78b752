"""Runs shears commands side by side, and keeps each result so that it is measured only once."""

import functools
import hashlib
import json
import os
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scripts import script

Json = dict[str, Any]

OTHER_REPOSITORIES = {
    "GPT-2": "openai-community/gpt2",
    "Granite-350M": "ibm-granite/granite-4.0-350m",
    "SmolLM3-3B": "HuggingFaceTB/SmolLM3-3B",
}


def repository_of(size: str) -> str:
    return OTHER_REPOSITORIES.get(size, f"HuggingFaceTB/SmolLM2-{size}-Instruct")


@functools.cache
def identify(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else path.name


@dataclass(frozen=True)
class Run:
    model: str  # Such as "135M-f16".
    words: tuple[str, ...]


@dataclass(frozen=True)
class Runner:
    shears: str
    models: Path | None  # Without it, they are pulled from the hub.
    results: Path
    jobs: int
    profiles: Path  # The folder of those that are built into `shears`.

    def has(self, *runs: Run) -> bool:
        return all(self._path(run).exists() for run in runs)

    def result(self, run: Run) -> Json:
        result: Json = json.loads(self._path(run).read_text())
        return result

    def measure(self, runs: list[Run]) -> None:
        self.results.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(self.jobs) as pool:
            list(pool.map(self._measure, runs))

    def _path(self, run: Run) -> Path:
        """A result is stale once its model's profile or a file that it read has changed."""
        name = repository_of(run.model.rsplit("-", 1)[0]).split("/")[1]
        words = [str(self.profiles / f"{name}.profile"), *run.words]
        names = [identify(Path(word)) if os.path.isabs(word) else word for word in words]
        digest = hashlib.sha256(shlex.join(names).encode()).hexdigest()[:12]
        return self.results / f"{run.model}-{run.words[0]}-{digest}.json"

    def _model(self, name: str) -> str:
        if self.models:
            return str(self.models / f"{name}.gguf")
        size, weights = name.rsplit("-", 1)
        return self._call(["pull", repository_of(size), "--type", weights])

    def _measure(self, run: Run) -> None:
        path = self._path(run)
        if path.exists():
            return
        print(run.model, shlex.join(run.words)[:160], file=sys.stderr, flush=True)
        threads = str(max(len(os.sched_getaffinity(0)) // self.jobs, 1))
        text = self._call([*run.words, "-m", self._model(run.model), "-t", threads, "--json"])
        path.with_suffix(".part").write_text(text)
        path.with_suffix(".part").rename(path)

    def _call(self, words: list[str]) -> str:
        return script.run([self.shears, *words]).out.strip()
