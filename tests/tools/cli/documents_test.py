"""shears run on several files, with recall, and with --skim and --summarize."""

from tiny_program import ProgramTest, text_of

REPLY = ["-n", 12, "--temp", 0, "--ignore-eos"]
FACT = "The keeper hid the brass key under a stone."
QUESTION = "Where is the brass key?"


def filler(paragraphs):
    return "".join(f"Rain fell on field {i}.\n\n" for i in range(paragraphs))


class DocumentsTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.write("a", filler(20))
        self.write("b", f"{filler(5)}{FACT}\n\n{filler(20)}")

    def test_several_files_are_one_document_in_which_each_has_its_name(self):
        self.write("both", f"a:\n{filler(20)[:-1]}\n\nb:\n{(self.folder / 'b').read_text()}")
        flags = ["run", *REPLY, "-p", QUESTION]
        expected = self.json(flags, "-f", "both")
        for cached in False, True:
            ran = self.json(flags, "-f", "a", "-f", "b", "--prompt-cache", "state")
            self.assertEqual((ran["text"], ran["cached_tokens"] > 0), (expected["text"], cached))
        given = f"/read a b {QUESTION}\n"
        self.assertEqual(self.shears("chat", REPLY, given=given)[0], expected["text"] + "\n")
        swapped = self.json(flags, "-f", "b", "-f", "a", "--prompt-cache", "state")
        self.assertEqual(swapped["text"], self.json(flags, "-f", "b", "-f", "a")["text"])
        self.assertIn("missing", self.shears(flags, "-f", "a", "-f", "missing", status=1)[1])
        err = self.shears("chat", given=f"/read a b.txt {QUESTION}", status=1)[1]
        self.assertIn("there is no file b.txt", err)

    def test_recall_is_on_by_default_and_its_tokens_are_not_the_prompts(self):
        flags = ["run", *REPLY, "-c", 64, "-f", "b", "-p", QUESTION, "--ask-after"]
        recalled = self.json(flags)
        self.assertGreater(recalled["recalled_tokens"], len(FACT) / 2)
        for off in ["--recall", "off"], ["--history", 0]:
            plain = self.json(flags, off)
            self.assertEqual(plain["recalled_tokens"], 0)
            self.assertEqual(plain["prompt_tokens"], recalled["prompt_tokens"])
            self.assertNotEqual(plain["text"], recalled["text"])
        self.assertRegex(self.shears(flags)[1], "--summarize .* --skim")

    def test_skim_reads_only_the_passage_and_names_its_place(self):
        self.write("passage", FACT)
        expected = self.json("run", REPLY, "-f", "passage", "-p", QUESTION)
        flags = ["run", *REPLY, "--skim", "-f", "a", "b", "-p", QUESTION]
        ran = self.json(flags, "-p", "Which planet?", "-p", QUESTION)
        first, second, third = ran["answers"]
        for answer in first, third:
            self.assertEqual(ran["text"][answer["start"] : answer["end"]], expected["text"])
            self.assertEqual(answer["sources"], [{"file": "b", "line": 11}])
        self.assertEqual((second["stop_reason"], second["start"]), ("no_match", second["end"]))
        self.assertIn("answered from b:11", self.shears(flags)[1])
        out, err = self.shears("run", "--skim", "-p", "Which planet?", given=filler(3))
        self.assertEqual(out, "")
        self.assertIn("no passage has a word of the question", err)

    def test_skim_finds_the_same_however_a_file_was_saved(self):
        text = (self.folder / "b").read_text()
        flags = ["run", *REPLY, "--skim", "-f", "b", "-p", QUESTION]
        expected = self.json(flags)
        for encoding, line_end in ("utf-16", "\r\n"), ("utf-8-sig", "\r"):
            (self.folder / "b").write_bytes(text.replace("\n", line_end).encode(encoding))
            ran = self.json(flags)
            self.assertEqual((ran["text"], ran["answers"]), (expected["text"], expected["answers"]))

    def test_a_summary_reads_every_part_evicts_nothing_and_stays_short(self):
        flags = ["run", "--summarize", *REPLY, "-f", "long"]
        sizes = []
        for length in 1500, 30_000:
            self.write("long", text_of(length))
            tokens = self.json("run", "-f", "long", "-n", 0)["prompt_tokens"]
            ran = self.json(flags)
            self.assertGreater(ran["prompt_tokens"], tokens)
            self.assertEqual((ran["evicted"], ran["stop_reason"]), (0, "length"))
            sizes.append((ran["generated_tokens"], len(ran["text"])))
        (few, short), (many, long) = sizes
        self.assertGreater(many, 15 * few)
        self.assertLess(long, 4 * short)
        self.assertNotEqual(self.json(flags, "-p", "Use verse.")["text"], ran["text"])
        self.assertIn("no text", self.shears("run", "--summarize", given=" \n ", status=1)[1])

    def test_flags_that_do_not_go_together_are_named(self):
        for flags, named in (
            (["--skim", "-f", "a"], "--skim needs a question"),
            (["--skim", "--summarize", "-f", "a", "-p", "q"], "only one of"),
            (["--summarize", "-f", "a", "-j", "{}"], "schema"),
            (["--summarize", "-f", "a", "--prompt-cache", "state"], "--prompt-cache"),
            (["--lines", "-f", "a", "-f", "b"], "one -f"),
            (["-f", "-", "-f", "-"], "only once"),
            (["-p", "q", "--recall", "maybe"], "--recall"),
        ):
            with self.subTest(flags=flags):
                self.assertIn(named, self.shears("run", flags, status=2)[1])
