"""Turns the results of the suite into the tables and sentences of the page."""

from dataclasses import dataclass
from statistics import fmean

from scripts.comparison.report import table
from scripts.quality.runner import Json, Runner
from scripts.quality.suite import (
    EQUAL,
    FEWER_BYTES,
    FEWER_SLOTS,
    NO_PROFILE,
    POLICIES,
    RATIOS,
    TWENTY,
    Losses,
    Suite,
    fewer_bytes,
    fewer_slots,
)

TASK_NAMES = {
    "hellaswag": "HellaSwag",
    "piqa": "PIQA",
    "winogrande": "Winogrande",
    "mathqa": "MathQA",
}


@dataclass(frozen=True)
class Loss:
    kls: list[float]  # By text.
    change: float  # Of perplexity.
    mebibytes: float

    @property
    def kl(self) -> float:
        return fmean(self.kls)

    def __str__(self) -> str:
        return f"{self.kl:.4f}, {self.change:+.1%}"

    def with_range(self) -> str:
        return f"{self.kl:.4f} ({min(self.kls):.4f} to {max(self.kls):.4f})"

    def in_words(self) -> str:
        return f"KL {self.kl:.3f} and perplexity {self.change:+.1%}"


class Figures:
    def __init__(self, suite: Suite, runner: Runner) -> None:
        self._suite = suite
        self._runner = runner

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        return {
            name: [(loss.mebibytes, loss.kl) for loss in self._by_bytes(flags)]
            for name, flags in POLICIES.items()
        }

    def parts(self) -> dict[str, str]:
        return {
            "losses": self._losses(),
            "unmeasured": self._unmeasured(),
            "other_texts": self._other_texts(),
            "policies": self._policies(),
            "tasks": self._tasks(),
            "recall": self._recall(),
        } | self._claims()

    def _loss(self, losses: Losses, case: str) -> Loss:
        index = losses.cases().index(case)
        found = [self._runner.result(run)["cases"][index] for run in losses.runs()]
        return Loss(
            [each["kl"] for each in found],
            fmean(each["perplexity"] / each["full_perplexity"] - 1 for each in found),
            found[0]["kv_bytes"] / 2**20,
        )

    def _by_slots(self, flags: str) -> Loss:
        return self._loss(self._suite.sweep, fewer_slots(2048, flags))

    def _by_bytes(self, flags: str) -> list[Loss]:
        return [self._loss(self._suite.sweep, fewer_bytes("135M", 2048, r, flags)) for r in RATIOS]

    def _best_rival(self, losses: Losses) -> str:
        rivals = [name for name in losses.rivals if not name.startswith("scissorhands")]
        kls = [(self._loss(losses, fewer_slots(losses.tokens, EQUAL[n])).kl, n) for n in rivals]
        return "{:.4f} (`{}`)".format(*min(kls)) if kls else ""

    def _losses(self) -> str:
        rows = []
        for losses in self._suite.losses:
            if not self._runner.has(*losses.runs()):
                continue
            for setting in (FEWER_SLOTS, *FEWER_BYTES):
                own, plain = (
                    self._loss(losses, losses.case(setting, flags)) if setting in given else None
                    for given, flags in ((losses.settings, ""), (losses.unprofiled, NO_PROFILE))
                )
                if not (either := own or plain):
                    continue
                model = losses.size + ("" if losses.weights == "f16" else f" `{losses.weights}`")
                row = [model, f"{losses.tokens:,}", setting, f"{either.mebibytes:.1f}"]
                row += [own.with_range() if own else "", f"{own.change:+.1%}" if own else ""]
                row += [
                    str(plain or ""),
                    self._best_rival(losses) if setting == FEWER_SLOTS else "",
                ]
                rows.append(row)
        heads = ["Model", "Tokens", "Cache", "MiB", "KL", "Perplexity", "With no profile"]
        return table([*heads, "Best rival's KL"], rows)

    def _unmeasured(self) -> str:
        suite = self._suite
        missing = [
            f"{each.size} at {each.tokens:,} tokens"
            for each in suite.losses
            if not self._runner.has(*each.runs())
        ]
        missing += [
            TASK_NAMES[task] for task, run in suite.tasks.items() if not self._runner.has(run)
        ]
        missing += [
            f"recall with `{flags}`"
            for flags, run in suite.recall.items()
            if not self._runner.has(run)
        ]
        return (
            "".join(["\n## Not measured yet\n", *(f"\n- {each}" for each in missing), "\n"])
            if missing
            else ""
        )

    def _other_texts(self) -> str:
        rows = []
        for name, each in self._suite.other_texts.items():
            cases = [each.case(FEWER_SLOTS), each.case(TWENTY), each.case(TWENTY, NO_PROFILE)]
            kls = [f"{self._loss(each, case).kl:.4f}" for case in cases]
            rows.append([name, *kls, self._best_rival(each)])
        return table(
            ["Text", FEWER_SLOTS, TWENTY, "The same, with no profile", f"Rival, {FEWER_SLOTS}"],
            rows,
        )

    def _policies(self) -> str:
        rows = [
            [name, str(self._by_slots(flags)), *map(str, self._by_bytes(flags))]
            for name, flags in POLICIES.items()
        ]
        rows.append(["scissorhands, `late`", str(self._by_slots("--profile late")), "", ""])
        return table(["Policy", "5× fewer slots", *(f"{r}× fewer bytes" for r in RATIOS)], rows)

    def _headline(self, task: str) -> Json:
        result = self._runner.result(self._suite.tasks[task])
        return {**result, **result[result["headline"]]}

    def _tasks(self) -> str:
        rows = []
        for task, run in self._suite.tasks.items():
            if not self._runner.has(run):
                continue
            score = self._headline(task)
            low, high = (100 * bound for bound in score["interval"])
            row = [f"{TASK_NAMES[task]} (`{score['headline']}`)", f"`{run.model.split('-')[1]}`"]
            row += [f"{score[key]:.1%}" for key in ("kv_share", "chance", "full", "budget")]
            row += [f"{100 * score['difference']:+.1f} ({low:+.1f} to {high:+.1f})"]
            rows.append([*row, f"{score['agreement']:.1%}"])
        heads = ["Task", "Weights", "Bytes used", "Chance", "Full cache", "Small cache"]
        return table([*heads, "Difference", "Same answer"], rows)

    def _recall(self) -> str:
        rows = []
        for run in filter(self._runner.has, self._suite.recall.values()):
            result = self._runner.result(run)
            for each in result["results"]:
                row = [each["facts"], f"{each['length']:,}", f"{each['slots']:,.0f}"]
                row += [str(result["distractors"]), result["ask"], str(result["cases"])]
                fifths = " ".join(str(fifth["hits"]) for fifth in each["budget"]["by_depth"])
                row += [str(each["budget"]["hits"]), fifths]
                rows.append([*row, str(each["full"]["hits"]) if each["full"] else ""])
        heads = ["Facts", "Tokens", "Slots", "Distractors", "Asked", "Cases", "Found"]
        return table([*heads, "By depth", "Full cache"], rows)

    def _claims(self) -> dict[str, str]:
        analysis = self._runner.result(self._suite.analysis)
        persistence, pivotal = (
            fmean(layer[key] for layer in analysis["layers"] if layer[key] is not None)
            for key in ("persistence", "pivotal_share")
        )
        error = next(point for point in analysis["errors"] if point["kept_share"] >= 0.19)
        five, twenty = self._by_bytes("")
        by_slots = POLICIES | {"late": "--profile late", "equal": "--profile uniform"}
        return {
            **{name: self._by_slots(flags).in_words() for name, flags in by_slots.items()},
            **{f"error_{key}": f"{error[key]:.2f}" for key in ("kept_share", "policy", "oracle")},
            "five_bytes": five.in_words(),
            "twenty_bytes": twenty.in_words(),
            "paper_twenty_bytes": self._by_bytes(EQUAL["paper"])[-1].in_words(),
            "persistence": f"{persistence:.0%}",
            "pivotal": f"{pivotal:.0%}",
        }
