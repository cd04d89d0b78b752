#!/usr/bin/env python3
"""Writes runtime/text/nfc_tables.inc from the Unicode database that Python carries."""

import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

OUTPUT = Path(__file__).parents[1] / "runtime/text/nfc_tables.inc"
CODE_BITS = 21


def decompositions() -> Iterator[tuple[int, int, int]]:
    """Each character that has a canonical decomposition, and its two parts. The second may be 0."""
    for code in range(sys.maxunicode + 1):
        parts = unicodedata.decomposition(chr(code)).split()
        is_hangul = 0xAC00 <= code <= 0xD7A3
        if parts and not parts[0].startswith("<") and not is_hangul:
            yield code, int(parts[0], 16), int(parts[1], 16) if len(parts) > 1 else 0


def class_runs() -> Iterator[int]:
    last = -1
    for code in range(sys.maxunicode + 1):
        if (combining := unicodedata.combining(chr(code))) != last:
            yield code << 8 | combining
            last = combining


def array(comment: str, declaration: str, values: Iterable[int]) -> str:
    body = textwrap.fill(" ".join(f"{value:#x}," for value in values), 100)
    return f"\n// {comment}\nconstexpr {declaration}[] = {{\n{body}\n}};\n"


def main() -> None:
    rows = list(decompositions())
    composing = [i for i, row in enumerate(rows) if unicodedata.is_normalized("NFC", chr(row[0]))]
    OUTPUT.write_text(
        f"// Written by tools/unicode_tables.py from Unicode {unicodedata.unidata_version}.\n"
        + array(
            "Where a run of one combining class starts, and in the low byte that class.",
            "uint32_t kClassRuns",
            class_runs(),
        )
        + array(
            f"A character, its first part and its second or 0, in {CODE_BITS} bits each.",
            "uint64_t kDecompositions",
            ((code << CODE_BITS | first) << CODE_BITS | second for code, first, second in rows),
        )
        + array(
            "Those of them that compose again, in the order of their parts.",
            "uint16_t kCompositions",
            sorted(composing, key=lambda i: rows[i][1:]),
        )
    )


if __name__ == "__main__":
    main()
