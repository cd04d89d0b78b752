"""Compares the normalization of a Qwen tokenizer with Python's. Usage: nfc_test.py SHEARS"""

import json
import random
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

TESTS = Path(__file__).parents[2]
FAMILY = TESTS / "fixtures/families/qwen2"


def normalized_by_shears(text):
    """Byte-level tokens spell the text that they were made from."""
    command = [sys.argv[1], "tokenize", "-m", FAMILY / "llama-cpp.gguf", "-bf", "-"]
    done = subprocess.run(command, input=text.encode(), check=True, capture_output=True)
    vocabulary = json.loads((FAMILY / "tokenizer.json").read_text())["model"]["vocab"]
    spellings = {token: spelling for spelling, token in vocabulary.items()}
    hidden = [b for b in range(256) if b <= 32 or 127 <= b <= 160 or b == 173]
    spelled = "".join(spellings[token] for token in json.loads(done.stdout))
    return spelled.translate(dict(enumerate(hidden, 256))).encode("latin-1").decode()


def main():
    tables = (TESTS.parent / "runtime/text/nfc_tables.inc").read_text()
    # Between two versions of Unicode, only characters that both have must agree.
    same = re.search(r"Unicode ([\d.]+)\.", tables)[1] == unicodedata.unidata_version
    known = unicodedata if same else unicodedata.ucd_3_2_0
    characters = [c for c in map(chr, range(0x30000)) if known.category(c) not in ("Cn", "Cs")]
    whole = [c for c in characters if unicodedata.normalize("NFD", c) != c]
    marks = [c for c in characters if unicodedata.combining(c)]
    parts = sorted({part for c in whole for part in unicodedata.normalize("NFD", c)})

    draw = random.Random(1).choice
    cases = whole + [unicodedata.normalize("NFD", c) for c in whole]
    for _ in range(30_000):
        pools = (whole[:1100], marks[:70], marks, parts)
        cases.append("".join(draw(draw(pools)) for _ in range(5)))
    written = normalized_by_shears(" ".join(cases)).split(" ")
    expected = unicodedata.normalize("NFC", " ".join(cases)).split(" ")
    for got, wanted in zip(written, expected, strict=True):
        assert got == wanted, f"{got!a} should be {wanted!a}"


if __name__ == "__main__":
    main()
