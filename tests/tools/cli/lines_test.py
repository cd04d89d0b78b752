"""shears run --lines."""

import json
import re
import signal

from tiny_program import ProgramTest, send, text_of

SAMPLING = ["-n", 12, "-s", 5, "--ignore-eos"]
LINES = ["run", "--lines", "-p", "Is it?", *SAMPLING]
PAIR = '{"items": {"type": "boolean"}, "minItems": 2, "maxItems": 2}'


class LinesTest(ProgramTest):
    def results(self, given, *more):
        out, self.err = self.shears(LINES, *more, given=given)
        results = [json.loads(line) for line in out.split("\n")[:-1]]
        self.assertEqual([r["line"] for r in results], list(range(1, len(results) + 1)))
        return results

    def test_each_line_has_the_cache_of_any_run(self):
        lines = self.json("plan", "--lines", "--parallel", 3, "-c", 128)
        self.assertEqual(lines["kv_bytes"], 4 * self.json("plan", "-c", 128)["kv_bytes"])

    def test_a_reply_ends_at_its_limit(self):
        out, _ = self.shears("run", "--lines", "-p", "Is it?", "--ignore-eos", "-c", 32, given="a")
        result = json.loads(out)
        self.assertEqual(result["stop_reason"], "length")
        self.assertAlmostEqual(len(result["text"].encode()), 1 << 16, delta=64)

    def test_a_line_gets_the_reply_of_a_run_with_its_own_seed(self):
        lines = ["one", "two <|im_end|>", "one", text_of(900).replace("\n", " ")]
        results = self.results("\n".join(lines))
        for i, (line, result) in enumerate(zip(lines, results, strict=True)):
            flags = ["-n12", "--ignore-eos", "-s", 5 + i]
            alone = self.json("run", "-p", f"Is it?\n\n{line}", flags)
            self.assertEqual(result["text"], alone["text"])
            self.assertEqual(result["stop_reason"], "length")
            self.assertEqual(result.get("evicted", 0), alone["evicted"])
        self.assertNotEqual(results[0]["text"], results[2]["text"])
        self.assertIn("1 of 4 lines overflowed the cache", self.err)

    def test_results_are_the_same_and_in_order_however_many_are_decoded_together(self):
        given = text_of(700).replace("7 miles", "7\n\n")
        alone = self.results(given, "-r", "e", "-np", 1)
        self.assertEqual({r["stop_reason"] for r in alone}, {"stop", "length", "blank"})
        for parallel in (3, 8, 50):
            self.assertEqual(self.results(given, "-r", "e", "-np", parallel), alone)

    def test_the_prompt_and_the_schema_are_read_once(self):
        def tokens_read(size, lines):
            schema = json.dumps({"type": "null", "title": text_of(size) + text_of(200)})
            flags = ["--lines", "-n", 1, "-p", text_of(size), "-j", schema]
            return int(
                re.search(r"read (\d+)", self.shears("run", flags, given="a\n" * lines)[1])[1]
            )

        more = tokens_read(300, 1) - tokens_read(1, 1)
        self.assertGreater(more, 300)
        self.assertEqual(tokens_read(300, 10) - tokens_read(1, 10), more)

    def test_a_result_comes_while_the_pipe_stays_open_and_ctrl_c_ends_the_wait(self):
        expected = self.results("one\n\ntwo\n")
        process = self.start(LINES)
        for part, result in zip(("one\r", "\n\ntw", "o\n"), expected, strict=True):
            send(process, part)
            self.assertEqual(json.loads(process.stdout.readline()), result)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(), 130)
        self.assertEqual(process.stdout.read(), b"")

    def test_ctrl_c_during_the_work_leaves_only_whole_results(self):
        self.write("in", "a\n" * 100_000)
        process = self.start(LINES, "-f", "in")
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        rest = process.stdout.readlines()
        self.assertEqual(process.wait(), 130)
        self.assertEqual([json.loads(r)["line"] for r in rest], list(range(2, len(rest) + 2)))

    def test_a_reader_that_leaves_ends_the_work(self):
        self.write("in", "a\n" * 100_000)
        process = self.start(LINES, "-f", "in")
        process.stdout.readline()
        process.stdout.close()
        self.assertEqual(process.wait(), 0)
        self.assertLess(int(re.search(rb"\[(\d+) lines", process.stderr.read())[1]), 10_000)

    def test_every_way_to_save_the_lines_gives_the_same_results(self):
        text = "café\n\n“two”\n"
        expected = self.results(text)
        crlf = text.replace("\n", "\r\n")
        for given in (
            text[:-1],
            crlf,
            text.replace("\n", "\r"),
            "\ufeff" + text,
            ("\ufeff" + crlf).encode("utf-16-le"),
            ("\ufeff" + text).encode("utf-16-be"),
            text.encode("cp1252"),
            "café\n\n".encode("cp1252") + "“two”".encode(),
        ):
            with self.subTest(given):
                self.assertEqual(self.results(given), expected)
        self.assertEqual(self.results(""), [])

    def test_a_line_that_cannot_be_read_has_a_result_and_spoils_no_other(self):
        too_long = b"x" * (2**20 + 1)
        bad = [b" \t", b"a\0b", b"\xc3\xa9\xff", b"\x81", too_long]
        results = self.results(b"\n".join([*bad, b"last"]))
        reasons = [r["stop_reason"] for r in results]
        self.assertEqual(reasons, ["blank", "error", "error", "error", "error", "length"])
        for result, cause in zip(
            results[1:], ("NUL", "not UTF-8", "neither", "limit"), strict=False
        ):
            self.assertIn(cause, result["error"])
        self.assertIn("4 of 6 lines could not be read", self.err)
        self.assertEqual(results[5], self.results("\n" * 5 + "last")[5])

    def test_a_line_that_does_not_fit_without_eviction_spoils_no_other(self):
        results = self.results("x" * 200 + "\nlast", "--policy", "none", "-c", 64, "-np", 1)
        self.assertIn("raise -c", results[0]["error"])
        self.assertEqual(results[1], self.results("\nlast", "--policy", "none", "-c", 64)[1])

    def test_only_json_that_is_complete_is_given_as_a_value(self):
        arguments = ["run", "--lines", "-j", PAIR, "-s", 1]
        whole = json.loads(self.shears(arguments, given="a")[0])
        self.assertEqual(whole["value"], json.loads(whole["text"]))
        out, err = self.shears(arguments, "-n", 3, given="a")
        self.assertEqual(json.loads(out).keys(), {"line", "stop_reason", "text"})
        self.assertEqual(json.loads(out)["stop_reason"], "length")
        self.assertIn("cut off", err)

    def test_memory_is_within_the_plan(self):
        process = self.start(LINES, "-np", 16)
        send(process, "x" * (2**20 + 1) + "\n" + "line\n" * 50)
        for _ in range(51):
            process.stdout.readline()
        plan = self.json("plan", "--lines", "-np", 16)
        self.assertLessEqual(self.peak_bytes(process), plan["total_bytes"])

    def test_wrong_use_is_refused(self):
        for more, status, cause in (
            (["-p", "again"], 2, "one -p"),
            (["-np", 0], 2, "-np"),
            (["-f", "absent"], 1, "absent"),
            (["-j", '{"if": {}}'], 1, '"if"'),
            ([], 1, "zcat"),
        ):
            out, err = self.shears(LINES, more, given=b"\x1f\x8b", status=status)
            self.assertEqual(out, "")
            self.assertIn(cause, err)
        self.assertIn("needs --lines", self.shears("run", "-p", "a", "-np", 2, status=2)[1])
