"""Runs tools/compare.py and tools/accuracy.py against programs that only pretend to measure."""

import importlib.util
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TOOLS = Path(__file__).parents[3] / "tools"


def results(*speeds: float, prompt: int = 512, generated: int = 0, depth: int = 0) -> str:
    case = {"n_prompt": prompt, "n_gen": generated} | ({"n_depth": depth} if depth else {})
    cold = 1e-3
    return json.dumps([case | {"samples_ts": [cold, speed, speed]} for speed in speeds])


class WithFakes(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def fake(self, name: str, outputs: list[str], status: int = 0, flags: str = "") -> str:
        """Writes a program that logs its call and prints the next of `outputs`."""
        path = self.folder / name
        path.with_suffix(".outputs").write_text("\n".join(outputs) + "\n")
        path.write_text(
            f'#!/bin/sh\ncase "$*" in *--help) printf "  %s, x\\n" {flags}; exit 1;; esac\n'
            f'echo "{name} $*" >> calls\necho "{name} was here" >&2\n'
            f"head -n 1 {name}.outputs\nsed -i 1d {name}.outputs\nexit {status}\n"
        )
        path.chmod(0o755)
        return str(path)

    def run_tool(self, name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-B", str(TOOLS / name), *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def calls(self) -> list[str]:
        return (self.folder / "calls").read_text().splitlines()


class CompareTest(WithFakes):
    def compare(self, ours: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        return self.run_tool("compare.py", "--shears", ours, "-m", "a.gguf", "-n", "0", *arguments)

    def test_the_ratio_pairs_runs_of_one_round(self) -> None:
        ours = self.fake("ours", [results(speed) for speed in (100, 200, 600)])
        peer = self.fake("peer", [results(speed) for speed in (50, 400, 200)])
        done = self.compare(ours, "--peer", f"rival={peer}", "--rounds", "3", "-t", "4")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("| Model | Case | shears | rival | shears / rival |", done.stdout)
        self.assertIn(
            "| a.gguf | prompt 512 | 200.0 (100.0 to 600.0) | 200.0 (50.0 to 400.0) "
            "| 2.00 (0.50 to 3.00) |",
            done.stdout,
        )
        self.assertIn("threads: 4", done.stdout)
        self.assertIn(f"- rival: `{peer} -t 4`", done.stdout)

    def test_each_round_starts_with_another_program(self) -> None:
        a, b, c = (self.fake(name, [results(1)] * 3) for name in "abc")
        self.compare(a, "--peer", b, "--peer", c, "--rounds", "3")
        self.assertEqual("".join(call[0] for call in self.calls()), "abcbcacab")

    def test_every_program_gets_the_same_work_and_its_own_arguments(self) -> None:
        outputs = [results(speed, prompt=0, generated=8, depth=64) for speed in (1, 2)]
        work = "-t 1 -p 0 -n 8 -d 64"
        done = self.compare(
            self.fake("ours", outputs),
            *f"-m b.gguf --rounds 1 {work}".split(),
            f"--peer={self.fake('peer', outputs)} -rtr 1",
            "--peer-args=-fa 1",
            "--shears-args=-c 64",
        )
        self.assertEqual(
            self.calls(),
            [
                f"{start} {work} -r 3 -o json -m {model}"
                for model in ("a.gguf", "b.gguf")
                for start in ("ours bench -c 64", "peer -rtr 1 -fa 1")
            ],
        )
        self.assertIn("| b.gguf | decode 8 at depth 64 | 2.0 ", done.stdout)

    def test_a_peer_without_depths_decodes_after_a_prompt(self) -> None:
        ours = self.fake("ours", [results(6, prompt=0, generated=8, depth=64)])
        peer = self.fake("peer", [results(2, prompt=64, generated=8)], flags="-gp")
        work = "-n 8 -d 64 --no-deep-prompts --rounds 1"
        done = self.compare(ours, "--peer", peer, *work.split())
        self.assertIn("| 3.00 (3.00 to 3.00) |", done.stdout, done.stderr)
        self.assertIn("-p 0 -n 0 -gp 64,8 ", self.calls()[1])
        self.assertIn("give --no-deep-prompts", self.compare(ours, "--peer", peer, "-d0,64").stderr)
        self.assertEqual(len(self.calls()), 2)

    def test_without_a_warm_up_the_first_repetition_counts(self) -> None:
        ours, peer = (self.fake(name, [results(3)]) for name in ("ours", "peer"))
        done = self.compare(ours, "--peer", peer, "--rounds=1", "-r3", "--no-warmup")
        self.assertIn("| a.gguf | prompt 512 | 2.0 ", done.stdout, done.stderr)
        self.assertTrue(all(" -r 3 " in call for call in self.calls()))

    def test_a_late_failure_keeps_the_rows_before_it(self) -> None:
        ours = self.fake("ours", [results(2)] * 2)
        done = self.compare(ours, "--peer", self.fake("peer", [results(1)]), "-mb", "--rounds=1")
        self.assertEqual(done.returncode, 1)
        self.assertIn("| a.gguf | prompt 512 | 2.0 ", done.stdout)

    def test_models_are_summed_up_by_the_geometric_mean(self) -> None:
        shared = json.dumps([json.loads(results(80))[0] | {"multiply_add_share": 0.42}])
        ours = self.fake("ours", [results(5), shared])
        peer = self.fake("peer", [results(10)] * 2)
        done = self.compare(ours, "--peer", peer, "-m", "b.gguf", "--rounds", "1")
        self.assertIn("| prompt 512 | 2.00 (worst 0.50) |", done.stdout)
        self.assertIn("| 8.00 (8.00 to 8.00) | 42% |", done.stdout)

    def test_memory_is_each_program_s_own(self) -> None:
        peer = self.folder / "peer"
        peer.write_text(f"#!{sys.executable}\nheld = b'x' * (100 << 20)\nprint({results(1)!r})\n")
        peer.chmod(0o755)
        done = self.compare(self.fake("ours", [results(1)] * 2), f"--peer={peer}", "--rounds=2")
        row = done.stdout.split("Peak resident")[1].splitlines()[4]
        ours, theirs = map(int, row.split("|")[3:5])
        self.assertTrue(ours < 50 and 100 < theirs < 150, row)

    def test_the_fastest_settings_are_found_once(self) -> None:
        # The second setting fails, and the third is lucky the first time.
        trials = [results(1), "no", results(9), results(8), results(2), results(8)]
        peer = self.fake("peer", trials + [results(8)] * 2, flags="-fa -rtr -ctk")
        ours = self.fake("ours", [results(16)] * 2)
        for _ in range(2):
            done = self.compare(
                ours, f"--peer={peer} --cache-type-k f16", "--rounds=1", "--tune=best.json"
            )
            self.assertIn("| 2.00 (2.00 to 2.00) |", done.stdout, done.stderr)
            self.assertIn("(`-fa 1 -rtr 1`)", done.stdout)
        self.assertEqual(len(self.calls()), len(trials) + 4)
        self.assertIn("-fa 1 -rtr 1 -p 512", self.calls()[-1])

    def test_a_file_that_is_not_of_settings_is_left_alone(self) -> None:
        for text in ("notes", "[]", '{"version": 2, "settings": {}}'):
            (self.folder / "notes").write_text(text)
            done = self.compare("ours", "--peer", self.fake("peer", []), "--tune", "notes")
            self.assertIn("notes is not a file of settings", done.stderr)
            self.assertEqual((self.folder / "notes").read_text(), text)

    def test_the_plot_shows_each_program(self) -> None:
        if not importlib.util.find_spec("matplotlib"):
            self.skipTest("this Python has no matplotlib")
        outputs = [results(1), results(2, prompt=0, generated=8)]
        ours, peer = (self.fake(name, outputs) for name in ("ours", "peer"))
        self.compare(ours, f"--peer=rival={peer}", "-n8", "--rounds=1", "--plot=plot.svg")
        for text in ("shears", "rival", "Tokens decoded a second", "Peak resident MiB"):
            self.assertIn(f">{text}</text>", (self.folder / "plot.svg").read_text())

    def test_a_peer_that_cannot_be_compared_gives_an_error_and_no_table(self) -> None:
        ours = self.fake("ours", [results(1)] * 9)
        for peer, message in [
            (self.fake("crash", [""], status=3), "status 3:\ncrash was here"),
            (self.fake("prose", ["hello"]), "did not print llama-bench's JSON"),
            (self.fake("fields", ["[{}]"]), "did not print llama-bench's JSON"),
            (self.fake("twice", [results(1, 2)]), "measured several cases"),
            (self.fake("still", [results(0)]), "gave no speed"),
            (self.fake("other", [results(1, prompt=8)]), "measured 'prompt 8'"),
            (str(self.folder / "absent"), "cannot run"),
            (f"shears={ours}", "the same name"),
        ]:
            with self.subTest(peer):
                done = self.compare(ours, "--peer", peer)
                self.assertEqual((done.returncode, done.stdout), (1, ""))
                self.assertIn(message, done.stderr)


class AccuracyTest(WithFakes):
    def check(self, ours: float, theirs: str) -> subprocess.CompletedProcess[str]:
        self.fake("llama-quantize", [])
        self.fake("llama-perplexity", ["", theirs])
        shears = self.fake("ours", [json.dumps({"kl": ours})])
        return self.run_tool(
            "accuracy.py", f"--shears={shears}", f"--llama={self.folder}", "-fx", "a.gguf"
        )

    def test_the_limit_is_a_tenth_more_unless_the_loss_is_negligible(self) -> None:
        for ours, theirs, status in [(0.0109, 0.01, 0), (0.0111, 0.01, 1), (0.0019, 0.0001, 0)]:
            done = self.check(ours, f"Mean    KLD:   {theirs:.6f} ±   0.000100")
            self.assertEqual(done.returncode, status, done.stderr)
            self.assertIn(f"| a.gguf | {ours:.4f} | {theirs:.4f} |", done.stdout)

    def test_each_runtime_compares_the_file_with_its_floats(self) -> None:
        self.check(0, "Mean    KLD:   0.1")
        quantize, ours, base, theirs = self.calls()
        floats = quantize.split()[3]
        self.assertIn(f"a.gguf {floats} F32", quantize)
        self.assertIn(f"-ctk f16 -ctv f16 -m a.gguf --kl-model {floats}", ours)
        self.assertTrue(base.endswith(f"-m {floats}"), base)
        self.assertIn("-m a.gguf --kl-divergence ", theirs)

    def test_a_missing_figure_is_an_error(self) -> None:
        done = self.check(0, "the text is too short")
        self.assertEqual(done.returncode, 1)
        self.assertNotIn("a.gguf", done.stdout)
        self.assertIn("gave no KL", done.stderr)


if __name__ == "__main__":
    unittest.main()
