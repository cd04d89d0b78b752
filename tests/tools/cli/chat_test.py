"""shears chat, from a pipe and on a terminal."""

import fcntl
import json
import os
import re
import select
import signal
import termios

from tiny_program import FAMILIES, ProgramTest, fill_disk, send, text_of, wait_until

CHAT = ["chat", "-n", 15, "-s", 2, "--ignore-eos"]
CACHE = ["--prompt-cache", "state"]
TURNS = [f"message {i} of the chat\n" for i in range(12)]


def statistics(out):
    """The tokens, the evicted and the pinned of each /stats."""
    found = re.findall(r"(\d+) tokens, (\d+) evicted, (\d+) pinned", out)
    return [tuple(map(int, numbers)) for numbers in found]


class ChatTest(ProgramTest):
    def replies(self, given, *more, **options):
        out, self.err = self.shears(CHAT, *more, given=given, **options)
        return out


class PipeTest(ChatTest):
    def test_a_first_message_is_answered_as_run_answers_it_in_every_format(self):
        self.write("text", text_of(3000))
        greedy = ["-n", 15, "--temp", 0, "--ignore-eos"]
        for name in ("chatml", "llama2", "gemma", "raw"):
            for system in ([], ["-sys", "Be brief."], ["-sys", ""]):
                with self.subTest(name=name, system=system):
                    flags = [*greedy, *system, "--chat-template", name]
                    expected = self.shears("run", flags, "-p", "hi")[0] + "\n"
                    given = "/clear\nhi\n/clear\nhi"
                    self.assertEqual(self.shears("chat", flags, given=given)[0], 2 * expected)
        expected = self.shears("run", greedy, "-f", "text", "-p", "why not?")[0] + "\n"
        self.assertEqual(self.shears("chat", greedy, given="/read text why not?")[0], expected)

    def test_pins_outlast_eviction_and_clear(self):
        pin = "/pin The key is 7.\n"
        given = f"/stats\n{''.join(TURNS)}{pin}{''.join(TURNS)}/stats\n/clear\n/stats\n"
        start, late, cleared = statistics(self.replies(given, "-sys", "Be brief.", "-c", 128))
        self.assertEqual(start[0], start[2])
        self.assertGreater(late[1], 500)
        self.assertGreater(late[2], start[2] + 10)
        self.assertEqual(cleared, (late[2], 0, late[2]))
        fresh = self.replies(pin + "hi")
        self.assertTrue(self.replies("".join(TURNS) + pin + "/clear\nhi").endswith(fresh))
        self.assertNotEqual(self.replies("hi"), fresh)

    def test_a_restart_at_any_turn_changes_no_reply(self):
        self.write("text", text_of(500))
        script = [*TURNS[:3], "/pin A fact.\n", "/read text\n", "/read text why?\n", "/clear\n"]
        script += TURNS[3:5]
        flags = ["-c", 128, "--repeat-penalty", 1.3]
        unbroken = self.replies("".join(script), flags, "-sys", "Be brief.")
        self.replies("/save\n", flags, CACHE, "-sys", "Be brief.")
        self.assertEqual("".join(self.replies(line, flags, CACHE) for line in script), unbroken)
        self.assertIn("resumed after", self.err)

    def test_a_chat_says_that_it_recalled_and_shows_what(self):
        given = f"My uncle breeds pigeons.\n/recalled\n{''.join(TURNS)}What does my uncle breed?\n"
        out = self.replies(given + "/recalled\n", "-c", 128)
        self.assertRegex(self.err, r"nothing was recalled(?s:.*)recalled \d+ tokens")
        self.assertRegex(out, r"My uncle breeds pigeons.\n\n.*What does my uncle breed\?\n$")
        self.replies(given, "-c", 128, "--recall", "off")
        self.assertNotIn("recalled 1", self.err)

    def test_a_file_that_overflows_is_told_of_once_with_what_can_be_recalled(self):
        self.write("text", text_of(3000))
        for flags, advice in ([], "recalls the passages"), (["--history", 0], "QUESTION to keep"):
            self.replies("/read text why?\nand then?\n", "-c", 128, flags)
            self.assertEqual(self.err.count("overflows the cache"), 1)
            self.assertIn(advice, self.err)

    def test_undo_leaves_a_chat_as_it_was_and_keeps_its_pins(self):
        self.write("text", text_of(500))
        start, pin = "".join(TURNS), "/pin A fact.\n"
        for taken_back, kept in (
            ("oops\n/undo\n", ""),
            ("/read text\n/undo\n", ""),
            ("/read text why?\noops\n/undo\n/undo\n", ""),
            (f"oops\n{pin}/undo\n", pin),
            ("oops\n/save a\n/load a\n/undo\n", ""),
        ):
            with self.subTest(taken_back=taken_back):
                last = [
                    self.replies(f"{start}{middle}/stats\nand so?\n", "-c", 128).split(" pinned |")
                    for middle in (taken_back, kept)
                ]
                self.assertEqual(*(after.partition("\n")[2] for _, after in last))
        self.replies(f"{pin}/undo\n", "--chat-template", "gemma", status=1)
        self.assertIn("pinned: A fact.", self.replies(f"hi\n{pin}/retry\n/clear\n/history\n"))
        self.replies("hi\n/undo\n/undo\n", status=1)
        self.assertIn("no message to take back", self.err)
        self.replies(f"{start}/undo\n/undo\n", "-c", 128, "--history", 400, status=1)
        self.assertIn("cannot go back so far", self.err)
        self.replies("hi\n/undo\n", "--history", 0, status=1)
        self.assertIn("keeps no history", self.err)

    def test_retry_replaces_the_last_reply(self):
        start = "".join(TURNS)
        greedy = ["chat", "-n", 15, "--temp", 0, "--ignore-eos", "-c", 128]
        before = self.shears(greedy, given="".join(TURNS[:-1]))[0]
        once = self.shears(greedy, given=start)[0]
        more = self.shears(greedy, given=start + "more\n")[0].removeprefix(once)
        again = self.shears(greedy, given=start + "/retry\nmore\n")[0]
        self.assertEqual(again, once + once.removeprefix(before) + more)
        first = self.replies("hi\n")
        second = self.replies("hi\n/retry\n").removeprefix(first)
        self.assertNotIn(
            second, (first, self.replies("hi\n/retry\n/retry\n").removeprefix(first + second))
        )
        self.replies("/retry\n", status=1)
        self.assertIn("does not end with a reply", self.err)

    def test_history_shows_the_messages_and_a_state_holds_them_unless_told_not_to(self):
        flags = ["chat", "-n", 0, "-sys", "Be brief.", *CACHE]
        self.shears(flags, given="one\n/pin A fact.\ntwo \x1b\n")
        shown = self.shears(flags, given="/history\n/history 1\n")[0]
        self.assertEqual(
            shown, "system: Be brief.\nuser: one\npinned: A fact.\n" + 2 * "user: two \x1b\n"
        )
        self.assertIn("no room for", self.shears(flags, "--history", 0, given="three\n")[1])
        self.assertEqual(self.shears(flags, given="four\n/history\n")[0], "\nuser: four\n")

    def test_load_returns_to_what_save_kept(self):
        first, second = self.replies("one\n"), self.replies("one\ntwo\n")
        given = "one\n/save 'a b'\nother\n/load a\\ b\ntwo\n"
        self.assertTrue(self.replies(given).endswith(second.removeprefix(first)))
        home = os.environ | {"HOME": str(self.folder)}
        self.assertEqual(first + self.replies("/load ~/a\\ b\ntwo", env=home), second)

    def test_a_chat_with_a_long_system_prompt_is_resumed_without_it_and_a_load_needs_room(self):
        flags = ["--profile", "late", "-c", 128]
        system = ["-sys", text_of(60)]
        first = self.replies("one\n/save state", flags, system)
        second = self.replies("two", flags, CACHE, "--prompt-cache-ro")
        self.assertEqual(first + second, self.replies("one\ntwo", flags, system))
        self.replies("/load state", "-c", 48, status=1)
        self.assertRegex(self.err, r"state: .*\d+ pinned tokens; this cache can pin 22")

    def test_read_warns_only_of_a_file_that_overflows(self):
        self.write("short", "one\n")
        self.write("long", text_of(3000))
        for given, warns in (
            ("/read long", True),
            ("/read long why?", True),
            ("".join(TURNS) + "/read short", False),
        ):
            self.replies(given)
            self.assertEqual("overflows" in self.err, warns, given)
        self.write("windows", "\ufeffone\r\n".encode("utf-16-le"))
        self.assertEqual(self.replies("/read windows\nhi"), self.replies("/read short\nhi"))
        self.assertNotEqual(self.replies("/read long\nhi"), self.replies("/read short\nhi"))

    def test_a_line_that_fails_changes_nothing_and_the_chat_goes_on(self):
        files = {"empty": "", "notes": "mine", "binary": "a\0", "pdf": "%PDF-1"}
        for name, content in files.items():
            self.write(name, content)
        self.shears("run", "-p", "hi", "-n", 0, "--prompt-cache", "run")
        self.replies("/save window", "--policy", "window")
        expected = self.replies("one\ntwo\n")
        for line, cause in (
            ("/walk", "no command /walk"),
            ("/clear the table", "takes nothing"),
            ("/pin", "give the text"),
            ("/pin " + "x" * 300, "a larger -c"),
            ("/read", "give a file"),
            ("/read absent", "absent"),
            ("/read my notes why?", "in quotes"),
            ("/read .", "folder"),
            ("/read empty why?", "empty is empty"),
            ("/read binary", "NUL"),
            ("/read pdf", "pdftotext"),
            ("/save", "give one file"),
            ("/save a b", "give one file"),
            ("/save absent/state", "cannot save absent/state"),
            ("/save notes", "not replaced"),
            ("/save run", "not replaced"),
            ("/load notes", "notes: this is not a saved state"),
            ("/load run", "not saved by shears chat"),
            ("/load window", "window: "),
            ("a\0b", "NUL"),
            ('"""\na\0b\n/clear\n"""', "NUL"),
            ("x" * (2**20 + 1), "longer than"),
            ('"""' + ("x" * 999 + "\n") * 1100 + '"""', "longer than"),
        ):
            with self.subTest(line[:30]):
                self.assertEqual(self.replies(f"one\n{line}\ntwo\n", status=1), expected)
                self.assertIn(cause, self.err)
        self.assertEqual(self.read("notes"), b"mine")

    def test_what_is_a_message_and_what_a_command(self):
        def check(given, message):
            greedy = ["--temp", 0, "-n", 15, "--ignore-eos"]
            expected = self.shears("run", greedy, "-p", message)[0] + "\n"
            self.assertEqual(self.shears("chat", greedy, given=given)[0], expected)

        check('"""\none\n\n/clear\n"""\n', "one\n\n/clear")
        check('"""/help"""', "/help")
        check("/etc/hosts is what?", "/etc/hosts is what?")
        check("\ufeff\r\n \r\nC:\\\r\n/exit\r\nunread", "C:\\")
        self.assertEqual(self.replies("/help"), "")
        for command in ("read", "pin", "clear", "save", "load", "stats", "help", "exit"):
            self.assertIn("/" + command, self.err)

    def test_every_reply_fits_a_schema_or_is_reported(self):
        schema = ["-j", '{"enum": ["left", "right"]}']
        replies = self.replies("one\ntwo\n/clear\nthree", schema).splitlines()
        self.assertEqual([json.loads(r) in ("left", "right") for r in replies], [True] * 3)
        self.assertIn("cut off", self.shears("chat", schema, "-n", 1, given="one")[1])

    def test_a_cache_that_never_evicts_can_be_cleared_when_it_is_full(self):
        flags = ["--policy", "none", "-c", 96]
        out = self.replies("".join(TURNS) + "/clear\nhi", flags, status=1)
        self.assertTrue(out.endswith(self.replies("hi", flags)))

    def test_a_reader_that_leaves_ends_the_chat_which_is_saved(self):
        process = self.start("chat", "--ignore-eos", CACHE)
        process.stdout.close()
        send(process, "hi\n")
        self.assertEqual(process.wait(), 0)
        self.assertEqual(self.files(), ["state"])


class SavingTest(ChatTest):
    def start_with_a_turn(self, *more):
        """Gives the process once it has answered "one"."""
        process = self.start(CHAT, CACHE, *more)
        send(process, "one\n/help\n")
        while b"/exit" not in process.stderr.readline():
            self.assertIsNone(process.poll())
        return process

    def check_state_has_the_turn(self):
        resumed = self.replies("two", CACHE)
        self.assertEqual(self.replies("one") + resumed, self.replies("one\ntwo"))

    def test_a_signal_saves_even_if_it_is_repeated(self):
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            with self.subTest(number):
                process = self.start_with_a_turn()
                self.assertEqual(self.files(), [])
                wait_until(lambda p=process, n=number: p.send_signal(n) or p.poll() is not None)
                self.assertEqual(process.returncode, 130)
                self.check_state_has_the_turn()
                (self.folder / "state").unlink()

    def test_the_interval_saves_while_the_user_is_away(self):
        process = self.start_with_a_turn("--save-every", 1)
        wait_until((self.folder / "state").exists)
        process.kill()
        self.check_state_has_the_turn()

    def test_nothing_is_written_without_a_change_or_if_the_file_is_read_only(self):
        self.replies("one", CACHE)
        saved = self.identity("state")
        self.replies("/stats\n\n/help", CACHE, "--save-every", 0)
        self.replies("two\n/load\n/save", CACHE, "--prompt-cache-ro", "--save-every", 0, status=1)
        self.assertEqual(self.identity("state"), saved)

    def test_a_full_disk_ends_no_chat_and_leaves_the_earlier_file_whole(self):
        first = self.replies("one", CACHE)
        rest = self.replies("two\nthree", CACHE, "--save-every", 0, status=1, preexec_fn=fill_disk)
        self.assertRegex(self.err, "(?s)warning: cannot save state.*error: cannot save state")
        self.assertEqual(first + rest, self.replies("one\ntwo\nthree"))
        self.assertEqual(self.files(), ["state"])
        self.check_state_has_the_turn()

    def test_a_state_that_does_not_suit_is_refused_and_left_alone(self):
        self.replies("one", CACHE, "-sys", "Be brief.")
        saved = self.identity("state")
        other_model = ["-m", FAMILIES / "llama3/llama-cpp.gguf", "--chat-template", "raw"]
        for more, cause in (
            (["-sys", "Be kind."], "another -sys"),
            (["--policy", "window"], "was saved under the policy"),
            (other_model, "another model"),
        ):
            self.assertEqual(self.replies("two", CACHE, more, status=1), "")
            self.assertRegex(self.err, f"state: .*{cause}")
        self.assertEqual(self.identity("state"), saved)
        self.replies("two", CACHE, "-sys", "Be brief.")


class TerminalTest(ChatTest):
    """The replies go to a file, to be compared with those of a pipe."""

    def open(self, *arguments):
        self.keyboard, self.terminal = os.openpty()
        self.addCleanup(os.close, self.terminal)
        self.addCleanup(lambda: os.close(self.keyboard))
        os.set_blocking(self.keyboard, False)
        self.screen = b""
        with open(self.folder / "out", "wb") as out:
            self.process = self.start(
                *arguments,
                stdin=self.terminal,
                stdout=out,
                stderr=self.terminal,
                env=os.environ | {"TERM": "xterm", "EDITRC": os.devnull},
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
        self.await_prompt()

    def is_editing(self):
        return termios.tcgetattr(self.terminal)[3] & termios.ICANON == 0

    def shows(self, pattern):
        while select.select([self.keyboard], [], [], 0)[0]:
            self.screen += os.read(self.keyboard, 1 << 16)
        return re.search(pattern, self.screen[-4096:])

    def await_prompt(self, prompt=b"> "):
        wait_until(lambda: self.shows(rb"\[\?2004h" + re.escape(prompt)) and self.is_editing())

    def type(self, keys, prompt=b"> "):
        self.screen = b""
        left = memoryview(keys.encode())
        while left:
            if select.select([self.keyboard], [self.keyboard], [])[1]:
                left = left[os.write(self.keyboard, left[:1024]) :]
            self.shows(b"")
        if prompt:
            self.await_prompt(prompt)

    def leave(self, status=0):
        self.type("\x04", prompt=None)
        self.assertEqual(self.process.wait(), status)
        self.assertFalse(self.is_editing())
        return self.read("out").decode()

    def test_lines_can_be_edited_and_recalled(self):
        self.open(CHAT)
        self.type("wordé\x7f\x1b[Dl\x01héllo \r")
        self.type("dropped", prompt=None)
        wait_until(lambda: self.shows(b"dropped"))
        self.type("\x03")
        self.type("/walk\r")
        self.type("\x1b[A\x1b[A again\r")
        self.assertEqual(self.leave(), self.replies("héllo world\nhéllo world again"))

    def test_a_message_of_several_lines_is_pasted_continued_or_quoted(self):
        self.open(CHAT)
        self.type("\x1b[200~one\r\t/clear\x01\rtwo\x1b[201~!\r")
        self.type("one\\\r", prompt=b". ")
        self.type("two\r")
        self.type('"""one\r', prompt=b". ")
        self.type('two"""\r')
        self.type("\x1b[A\r")
        long = "é" * 3000 + "\n" + text_of(6000)
        self.type("See \x1b[200~" + long.replace("\n", "\r") + "\x1b[201~", prompt=b". ")
        self.type("!\r")
        messages = ["one\n\t/clear\ntwo!", *["one\ntwo"] * 3, f"See {long}!"]
        self.assertEqual(self.leave(), self.replies("".join(f'"""{m}"""\n' for m in messages)))

    def test_ctrl_c_stops_a_reply_or_a_file_and_the_chat_goes_on(self):
        self.write("long", text_of(3_000_000))
        self.open("chat", "--ignore-eos", CACHE)
        self.type("/pin A fact.\r")
        for _ in range(2):
            size = len(self.read("out"))
            self.type("hi\r", prompt=None)
            wait_until(lambda size=size: len(self.read("out")) > size)
            self.type("\x03")
        self.type("/read long why?\r", prompt=None)
        wait_until(lambda: self.shows(b"tokens read"))
        self.type("\x03")
        self.assertIn(b"only the start of the file was read", self.screen)
        self.type("/stats\r")
        self.type("/pin More.\r")
        self.type("/stats\r")
        before, after = statistics(self.leave())
        self.assertLess(after[0] - before[0], 2048)  # The library alone would hold 32 KiB.
        self.assertEqual(statistics(self.replies("/stats", CACHE)), [after])

    def test_editing_goes_on_after_the_process_was_stopped(self):
        self.open(CHAT)
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        modes = termios.tcgetattr(self.terminal)
        modes[3] |= termios.ICANON | termios.ECHO
        termios.tcsetattr(self.terminal, termios.TCSANOW, modes)
        self.screen = b""
        self.process.send_signal(signal.SIGCONT)
        self.await_prompt()  # It is drawn again, and must not pass for the one after the reply.
        self.type("i\x01h\r")
        self.assertEqual(self.leave(), self.replies("hi"))

    def test_the_terminal_s_own_editing_serves_where_there_is_no_editor(self):
        keyboard, terminal = os.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        process = self.start(CHAT, stdin=terminal)  # The editor needs standard error too.
        process.stderr.readline()
        for keys, prompt in ((b"onx\x7fe\\\r", b"> "), (b"two\r", b". "), (b"\x04", b"> ")):
            self.assertEqual(process.stderr.read(2), prompt)
            os.write(keyboard, keys)
        self.assertEqual(process.stdout.read().decode(), self.replies('"""one\ntwo"""'))
        self.assertEqual(process.wait(), 0)

    def test_a_terminal_that_closes_saves_the_chat(self):
        self.open(CHAT, CACHE)
        self.type("one\r")
        os.close(self.keyboard)
        self.keyboard = os.open(os.devnull, os.O_RDONLY)
        self.process.wait()
        resumed = self.replies("two", CACHE)
        self.assertEqual(self.read("out").decode() + resumed, self.replies("one\ntwo"))

    def test_a_save_that_fails_on_leaving_gives_another_chance(self):
        (self.folder / "card").mkdir()
        self.open(CHAT, "--prompt-cache", "card/state")
        self.type("one\r")
        (self.folder / "card").rmdir()
        self.type("\x04")
        self.assertIn(b"cannot save card/state", self.screen)
        self.type("/save state\r")
        first = self.leave(status=1)
        self.assertEqual(first + self.replies("two", CACHE), self.replies("one\ntwo"))

    def test_memory_is_within_the_plan_whatever_is_typed(self):
        self.write("long", text_of(50_000))
        self.open(CHAT, CACHE, "--save-every", 0)
        for turn in [*TURNS, "/read long why?\n"]:
            self.type(turn)
        self.type("\x1b[200~" + "x" * 2**21 + "\x1b[201~", prompt=b". ")
        self.type("\r")
        self.assertIn(b"longer than 1 MiB", self.screen)
        self.type("/stats\r")
        planned = float(re.search(rb"memory ([\d.]+) MiB", self.read("out"))[1]) * 2**20
        self.assertLessEqual(self.peak_bytes(self.process), planned)
