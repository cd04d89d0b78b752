"""Holds the README and the pages to the limits, tests, commands and files that they name."""

import math
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNITS = {"": 1, "bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def value_of(expression):
    """Of the forms that the header uses: N, A * B, A << B and (A << B) - C."""
    found = re.fullmatch(r"\(?([\d *]+)(?: << (\d+))?\)?(?: - (\d+))?", expression.replace("'", ""))
    if found is None:
        raise ValueError(f"cannot work out {expression}")
    return (math.prod(map(int, found[1].split("*"))) << int(found[2] or 0)) - int(found[3] or 0)


def limits_in_header():
    headers = "runtime/base/limits.h", "tools/support/program/limits.h"
    text = "".join((ROOT / header).read_text() for header in headers)
    return {name: value_of(value) for name, value in re.findall(r"(k\w+) =\s+([^;]+);", text)}


def limits_on_page():
    text = (ROOT / "docs/limits.md").read_text()
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \| `(k\w+)` \|$", text, re.MULTILINE)
    return [(name, int(number.replace(",", "")) * UNITS[unit]) for number, unit, name in rows]


def promises():
    """The rows of each table that has a column of proofs, as their promise and their proofs."""
    text = (ROOT / "docs/reliability.md").read_text()
    tables = re.findall(r"^\| Promise \| Proof \|\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [row.strip("| ").rsplit(" | ", 1) for table in tables for row in table.splitlines()]


def cases_in(path):
    text = re.sub(r'"\s+"', "", path.read_text())
    doctests = re.findall(r'TEST_CASE\w*\(\s*(?:\w+,\s*)?"([^"]+)"', text)
    return doctests + re.findall(r"def (test_\w+)", text)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


class ManualTest(unittest.TestCase):
    maxDiff = None

    def test_the_readme_has_each_command_and_each_page_in_a_table(self):
        tables = (ROOT / "README.md").read_text().partition("## How to")[2]
        rows = "".join(re.findall(r"^\| [^|]+", tables, re.MULTILINE))
        listed = re.findall(r"&k(\w+)Command", (ROOT / "tools/main.cpp").read_text())
        commands = [name.lower() for name in listed]
        self.assertCountEqual(re.findall(r"`(\w+)`", rows), commands)
        pages = [str(path.relative_to(ROOT / "docs")) for path in (ROOT / "docs").rglob("*.md")]
        self.assertCountEqual(re.findall(r"\(docs/(.+?)\)", rows), pages)

    def test_each_link_leads_to_a_file_and_a_heading_that_exist(self):
        broken = []
        for page in ROOT / "README.md", *(ROOT / "docs").rglob("*.md"):
            for name, anchor in re.findall(
                r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()
            ):
                target = page.parent / name if name else page
                if not target.exists() or (anchor and anchor not in anchors_of(target)):
                    broken.append(f"{page.name}: {name}#{anchor}")
        self.assertEqual(broken, [])

    def test_the_pages_for_contributors_name_files_that_exist(self):
        text = "".join(
            (ROOT / f"docs/{p}.md").read_text() for p in ("architecture", "contributing")
        )
        names = re.findall(r"`([a-z_\d/]+\.(?:cpp|h|py|sh))`", text)
        self.assertTrue(names)
        folders = [
            ROOT / folder
            for folder in ("", "kernels", "runtime", "tools", "tools/cli", "tools/server")
        ]
        self.assertEqual([n for n in names if not any((f / n).exists() for f in folders)], [])

    def test_the_page_of_limits_has_each_limit_once_with_its_value(self):
        self.assertEqual(limits_in_header()["kReach"], 65520)
        self.assertCountEqual(limits_in_header().items(), limits_on_page())

    def test_each_promise_names_tests_that_exist(self):
        self.assertTrue(promises())
        for promise, proofs in promises():
            for proof in proofs.split("<br>"):
                with self.subTest(promise=promise, proof=proof):
                    # A script or a fuzzer is one case, and needs no name.
                    found = re.fullmatch(r'`([^`]+)`((?:[:,] "[^"]+")*)', proof)
                    self.assertIsNotNone(found)
                    cases = cases_in(ROOT / "tests" / found[1])
                    named = re.findall(r'"([^"]+)"', found[2])
                    self.assertEqual(bool(named), bool(cases))
                    self.assertEqual([name for name in named if name not in cases], [])


if __name__ == "__main__":
    unittest.main()
