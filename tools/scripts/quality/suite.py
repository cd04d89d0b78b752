"""What docs/quality.md measures."""

from dataclasses import dataclass
from pathlib import Path

from scripts.quality.runner import Run

BOOKS = ("4047", "9931", "3754", "5962")  # None of them is used for tuning or calibration.
# Of f16 keys and values.
TOKEN_BYTES = {
    "135M": 23_040,
    "360M": 40_960,
    "1.7B": 196_608,
    "GPT-2": 36_864,
    "Granite-350M": 28_672,
    "SmolLM3-3B": 73_728,
}

NO_PROFILE = "--profile none"
# The policies whose heads are fixed and equal, and the flags of each.
EQUAL = {"scissorhands, equal": "--profile uniform"} | {
    name: f"--policy {name}" for name in ("h2o", "keydiff", "window", "paper")
}
POLICIES = {"scissorhands": "", "scissorhands, no profile": NO_PROFILE} | EQUAL
RATIOS = (5, 20)

FEWER_SLOTS = "5× fewer slots"
FEWER_BYTES = {f"{ratio}× fewer bytes": ratio for ratio in (5, 20, 40)}
_, TWENTY, FORTY = FEWER_BYTES

TASK_FILES = {
    "hellaswag": "hellaswag-val-2000.txt",
    "piqa": "piqa-valid.jsonl",
    "winogrande": "winogrande-dev.jsonl",
    "mathqa": "mathqa-4choice.jsonl",
}


def fewer_slots(tokens: int, flags: str = "") -> str:
    """A fifth of the slots. Equal budgets are rounded up to whole tiles, to the rivals' gain."""
    slots = round(tokens / 5)
    if flags in EQUAL.values():
        slots += -slots % 16
    return f"-c {slots} -ctk f16 -ctv f16 {flags}".strip()


def fewer_bytes(size: str, tokens: int, ratio: int, flags: str = "") -> str:
    return f"--kv-memory {TOKEN_BYTES[size] * tokens // ratio} {flags}".strip()


@dataclass(frozen=True)
class Losses:
    """Several caches, each measured on the same texts."""

    size: str
    tokens: int
    texts: tuple[Path, ...]
    settings: tuple[str, ...] = (FEWER_SLOTS, *FEWER_BYTES)
    unprofiled: tuple[str, ...] = ()  # The settings that are also run with no profile.
    rivals: tuple[str, ...] = ()
    more: tuple[str, ...] = ()
    weights: str = "f16"
    skip_bytes: int = 10_000

    def case(self, setting: str, flags: str = "") -> str:
        if setting == FEWER_SLOTS:
            return fewer_slots(self.tokens, flags)
        return fewer_bytes(self.size, self.tokens, FEWER_BYTES[setting], flags)

    def cases(self) -> list[str]:
        cases = [self.case(setting) for setting in self.settings]
        cases += [self.case(setting, NO_PROFILE) for setting in self.unprofiled]
        cases += [self.case(FEWER_SLOTS, EQUAL[name]) for name in self.rivals]
        return list(dict.fromkeys([*cases, *self.more]))

    def runs(self) -> list[Run]:
        words = ["--skip-bytes", str(self.skip_bytes), "--tokens", str(self.tokens), "--kl"]
        words += [word for case in self.cases() for word in ("--case", case)]
        model = f"{self.size}-{self.weights}"
        return [Run(model, ("perplexity", "-f", str(text), *words)) for text in self.texts]


class Suite:
    def __init__(self, texts: Path, tasks: Path, root: Path) -> None:
        books = tuple(texts / f"pg19-{book}.txt" for book in BOOKS)
        sweep = [fewer_bytes("135M", 2048, r, flags) for flags in POLICIES.values() for r in RATIOS]
        late = fewer_slots(2048, "--profile late")
        both = (FEWER_SLOTS, TWENTY)
        every = (FEWER_SLOTS, *FEWER_BYTES)
        self.sweep = Losses("135M", 2048, books, every, every, tuple(EQUAL), (*sweep, late))
        self.losses = [
            self.sweep,
            Losses("360M", 2048, books, (*both, FORTY), both, ("h2o",)),
            Losses("135M", 8192, books[:2], (TWENTY, FORTY), (TWENTY,)),
            Losses("360M", 8192, books[:2], (TWENTY,)),
            Losses("1.7B", 8192, books[:2], (TWENTY,)),
            Losses("GPT-2", 1024, books, both, both, ("h2o",)),
            Losses("Granite-350M", 2048, books, both, both),
            Losses("SmolLM3-3B", 2048, books[:2], (), both, weights="q8_0"),
        ]
        self.other_texts = {
            name: Losses("135M", tokens, (text,), both, (TWENTY,), ("h2o",), skip_bytes=skip)
            for name, text, tokens, skip in (
                ("Wikipedia (WikiText-2)", texts / "wikitext-2-test.txt", 2048, 10_000),
                ("A manual (`docs/models.md`, 1,536 tokens)", root / "docs/models.md", 1536, 0),
                ("C++ (`kernels/reference.cpp`)", root / "kernels/reference.cpp", 2048, 0),
            )
        }
        share = ("--kv-share", "0.2", "--items", "100")
        self.tasks = {
            task: Run("135M-q8_0", ("eval", "--task", task, "-f", str(tasks / file), *share))
            for task, file in TASK_FILES.items()
        }

        book = ("-f", str(books[0]), "--skip-bytes", "10000")
        tenth = "--lengths 2048 --share 0.1"
        self.recall = {
            flags: Run(
                "135M-q8_0", ("eval", "--task", "recall", "--recall", "off", *book, *flags.split())
            )
            for flags in (
                tenth,
                "--lengths 8000 --share 0.1 --cases 10 --no-full",
                "--lengths 32000 --cases 5",
                f"{tenth} --ask after --cases 10 --no-full",
                f"{tenth} --facts names,phrases --cases 10",
                f"{tenth} --distractors 3 --cases 10",
            )
        }
        plots = ("--plots", str(root / "docs/quality"))
        self.analysis = Run("135M-f16", ("analyze", *book, "--tokens", "2048", "-c", "410", *plots))

    def essential_runs(self) -> list[Run]:
        """Those that the page's sentences quote."""
        losses = [self.sweep, *self.other_texts.values()]
        return [*(run for each in losses for run in each.runs()), self.analysis]

    def runs(self) -> list[Run]:
        losses = [run for each in self.losses for run in each.runs()]
        every = [*self.essential_runs(), *losses, *self.recall.values(), *self.tasks.values()]
        return list(dict.fromkeys(every))
