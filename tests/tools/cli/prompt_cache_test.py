"""shears run --prompt-cache."""

from tiny_program import FAMILIES, ProgramTest, fill_disk, text_of

RUN = ["run", "-n", 20, "-s", 3, "--ignore-eos", "--repeat-penalty", 1.5]
CACHE = ["--prompt-cache", "state"]
TEXT = text_of(900)


class PromptCacheTest(ProgramTest):
    def cached_tokens(self, *more, given="", cache=CACHE):
        """It checks that the reply is the one that comes without a cache."""
        plain = self.json(RUN, *more, given=given)
        cached = self.json(RUN, *more, cache, given=given)
        self.assertEqual(cached["text"], plain["text"])
        self.assertEqual(cached["cached_tokens"] + cached["prompt_tokens"], plain["prompt_tokens"])
        return cached["cached_tokens"]

    def test_a_prompt_that_extends_what_was_read_reads_only_the_rest(self):
        self.assertEqual(self.cached_tokens("-p", TEXT[:405]), 0)
        first = self.cached_tokens(given=TEXT[:700])
        self.write("text", TEXT.replace("\n", "\r\n"))
        second = self.cached_tokens("-f", "text", "--ask-after", "-p", "why?")
        self.assertTrue(200 < first < second)
        saved = self.identity("state")
        self.assertGreater(self.cached_tokens("-f", "text", "--ask-after", "-p", "who?"), second)
        self.assertEqual(self.identity("state"), saved)

    def test_a_prompt_that_differs_or_is_shorter_is_read_anew_and_then_saved(self):
        long = text_of(9000)
        for source in ("flag", "file", "pipe"):
            for text in ("T" + long[1:], long[:-1] + "!", long[:-5]):
                with self.subTest(source=source, end=text[-6:]):
                    self.shears(RUN, CACHE, "-c", 32, "-p", long)
                    self.write("text", text)
                    more = {"flag": ["-p", text], "file": ["-f", "text"], "pipe": []}[source]
                    self.assertEqual(self.cached_tokens("-c", 32, more, given=text), 0)
        self.assertGreater(self.cached_tokens("-c", 32, given=text), 0)

    def test_a_state_serves_only_the_question_and_system_prompt_that_it_was_read_under(self):
        self.write("text", TEXT)
        asked = ["-c", 64, "-f", "text", "--chat-template", "qwen3", "-p", "why?"]
        for other in (
            ["-p", "who?"],
            ["--ask-after"],
            ["-sys", "hi"],
            ["--keep", 4],
            ["-rea", "off"],
        ):
            with self.subTest(other):
                self.shears(RUN, CACHE, asked)
                self.assertGreater(self.cached_tokens(asked), 0)
                self.assertEqual(self.cached_tokens(asked, other), 0)
        self.assertIn("is not used, since", self.shears(RUN, CACHE, asked)[1])

    def test_a_state_from_a_smaller_cache_is_named_as_the_cause_of_what_is_lost(self):
        self.shears(RUN, CACHE, "-c", 64, given=text_of(300))
        for budget, is_named in (64, False), (256, True):
            err = self.shears(RUN, CACHE, "-c", budget, given=text_of(300))[1]
            self.assertEqual("was saved from a smaller KV cache" in err, is_named, err)

    def test_a_state_that_does_not_serve_need_not_fit(self):
        self.shears(RUN, CACHE, "--policy", "none", "-c", 256, given=text_of(200))
        err = self.shears(RUN, CACHE, "--policy", "none", "-c", 96, "-p", "other")[1]
        self.assertIn("is not used, since", err)

    def test_lines_take_their_prompt_from_a_state(self):
        lines = [*RUN, "--lines", "-p", TEXT]
        expected = self.shears(lines, given="a\nb")[0]
        self.assertEqual(self.shears(lines, CACHE, given="a\nb")[0], expected)
        saved = self.identity("state")
        self.assertEqual(self.shears(lines, CACHE, "-np", 2, given="a\nb")[0], expected)
        self.assertEqual(self.identity("state"), saved)

    def test_a_file_that_is_read_only_is_never_written(self):
        read_only = [*CACHE, "--prompt-cache-ro"]
        self.assertIn("state: ", self.shears(RUN, read_only, "-p", "hi", status=1)[1])
        self.assertEqual(self.files(), [])
        self.shears(RUN, CACHE, given=TEXT[:500])
        saved = self.identity("state")
        self.assertGreater(self.cached_tokens(given=TEXT, cache=read_only), 0)
        self.assertEqual(self.cached_tokens(given="other", cache=read_only), 0)
        self.assertEqual(self.identity("state"), saved)
        self.assertIn(
            "needs --prompt-cache", self.shears(RUN, read_only[2], given="a", status=2)[1]
        )

    def test_a_foreign_or_damaged_file_is_refused_by_name_and_left_alone(self):
        self.shears(RUN, CACHE, given=TEXT)
        good = self.read("state")
        self.shears("chat", given="/save chat")
        flipped = good[:500] + bytes([good[500] ^ 1]) + good[501:]
        for content, more, cause in (
            (TEXT.encode(), [], "not a saved state"),
            (good[:-1], [], "damaged"),
            (flipped, [], "damaged"),
            (self.read("chat"), [], "not saved by shears run"),
            (good, ["-m", FAMILIES / "llama3/llama-cpp.gguf", "-no-cnv"], "another model"),
            (good, ["--policy", "window"], "policy"),
            (good, ["-no-cnv"], "chat format"),
        ):
            with self.subTest(cause):
                self.write("state", content)
                out, err = self.shears(RUN, CACHE, more, given=TEXT, status=1)
                self.assertEqual(out, "")
                self.assertRegex(err, f"error: state: .*{cause}")
                self.assertEqual(self.read("state"), content)

    def test_an_empty_file_is_no_state_yet_and_a_bad_path_is_refused_at_once(self):
        self.write("state", "")
        self.assertEqual(self.cached_tokens(given=TEXT), 0)
        for path in ("absent/state", "."):
            out, err = self.shears(RUN, "--prompt-cache", path, given=TEXT, status=1)
            self.assertEqual(out, "")
            self.assertIn(f"cannot write {path}", err)

    def test_a_full_disk_leaves_the_earlier_file_whole_and_the_reply_is_still_given(self):
        self.shears(RUN, CACHE, given=TEXT[:500])
        earlier = self.read("state")
        long = text_of(3000)
        self.write("text", long)
        for text in ("text", "-"):
            with self.subTest(text):
                out, err = self.shears(
                    RUN, CACHE, "-f", text, given=long, status=1, preexec_fn=fill_disk
                )
                self.assertEqual(out, self.shears(RUN, given=long)[0])
                self.assertIn("cannot save state", err)
                self.assertEqual(self.read("state"), earlier)
                self.assertEqual(self.files(), ["state", "text"])
