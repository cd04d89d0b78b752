"""Holds the man page, as man shows it, to the program's help."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from printed_help import COMMANDS, MANUAL, PROGRAM, ROOT, flags_of, shears

# Ubuntu's minimal images put a notice in the place of man.
MAN = shutil.which("man.REAL") or shutil.which("man")


def man(columns):
    return subprocess.run(
        [MAN, "--warnings=w", "--local-file", MANUAL / "shears.1"],
        env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": str(columns)},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )


def generate(folder, *program, **options):
    command = [sys.executable, "-B", ROOT / "tools/make_manual.py", folder, *program]
    return subprocess.run(command, capture_output=True, text=True, **options)


def squeezed(text):
    return " ".join(text.split())


@unittest.skipUnless(MAN, "it needs man, which tools/test.sh installs")
class PageTest(unittest.TestCase):
    def setUp(self):
        parts = re.split(r"^([A-Z][A-Z ]+)\n", man(1000).stdout, flags=re.M)
        self.parts = dict(zip(parts[1::2], parts[2::2], strict=True))

    def test_man_has_no_warning_and_keeps_to_the_terminal(self):
        shown = man(80)
        self.assertEqual(shown.stderr, "")
        self.assertLessEqual(max(map(len, shown.stdout.splitlines())), 80)

    def test_every_command_is_listed(self):
        self.assertCountEqual(re.findall(r"^ +(\w+) ", self.parts["COMMANDS"], re.M), COMMANDS)

    def test_every_flag_is_under_its_command_or_the_one_that_it_points_to(self):
        for command in COMMANDS:
            part = self.parts[f"SHEARS {command.upper()}"]
            homes = {
                name: home
                for names, home in re.findall(r"^ +(-\S+(?:, \S+)*)\s+As for (\w+)$", part, re.M)
                for name in names.split(", ")
            }
            for names, value in flags_of(command):
                with self.subTest(command=command, flag=names):
                    home = self.parts[f"SHEARS {homes.get(names[-1], command).upper()}"]
                    label = re.escape(f"{', '.join(names)} {value}".strip())
                    self.assertRegex(home, rf"\n {{7}}{label}\s")

    def test_every_line_of_help_is_there_letter_for_letter(self):
        page = squeezed(" ".join(self.parts.values()))
        for command in COMMANDS:
            text = shears(command, "--help").stdout.removeprefix("Usage: ")
            for line in text.splitlines():
                if "--threads" not in line:
                    self.assertTrue(squeezed(line).removesuffix(":") in page, line)


class GeneratorTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_the_files_do_not_depend_on_the_cores_of_the_machine_that_builds(self):
        if re.search(r"--threads .*default: 1\)", shears("run", "--help").stdout):
            self.skipTest("this machine has one core")
        one_core = {min(os.sched_getaffinity(0))}
        generate(self.folder, PROGRAM, preexec_fn=lambda: os.sched_setaffinity(0, one_core))
        for path in MANUAL.iterdir():
            self.assertEqual((self.folder / path.name).read_text(), path.read_text())

    def test_help_that_cannot_be_read_fails_the_build(self):
        for script, message in [
            ("exit 3", "--help exited with 3"),
            ("echo Shears", "lists no command"),
            ('"$0" "$@" | sed "s/^Machine:/Machine/"', "the help of run is not"),
            (
                '"$0" "$@" | sed "/^   /d; s/^  --mlock .*/  --mlock/"',
                "found '  --mlock'",
            ),
        ]:
            with self.subTest(script=script):
                result = generate(self.folder, "sh", "-c", script, PROGRAM)
                self.assertEqual(result.returncode, 1)
                self.assertIn(message, result.stderr)
                self.assertEqual(list(self.folder.iterdir()), [])
