"""Compares the normalization of a Qwen tokenizer with Python's. Usage: nfc_test.py SHEARS"""

import ctypes.util
import json
import random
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
    library = ctypes.CDLL(ctypes.util.find_library("utf8proc"))
    # Between two versions of Unicode, only characters that both have must agree.
    shared = [chr(code) for code in range(0x30000) if library.utf8proc_category(code) != 0]
    characters = [c for c in shared if unicodedata.category(c) not in ("Cn", "Cs")]
    whole = [c for c in characters if unicodedata.normalize("NFD", c) != c]
    marks = [c for c in characters if unicodedata.combining(c)]
    parts = sorted({part for c in whole for part in unicodedata.normalize("NFD", c)})

    draw = random.Random(1).choice
    cases = whole + [unicodedata.normalize("NFD", c) for c in whole]
    cases += [start + chr(jamo) for start in "\u1100\uac00\uac01" for jamo in range(0x1100, 0x1200)]
    for _ in range(30_000):
        pools = (whole[:1100], marks[:70], marks, parts)
        cases.append("".join(draw(draw(pools)) for _ in range(5)))
    written = normalized_by_shears(" ".join(cases)).split(" ")
    expected = unicodedata.normalize("NFC", " ".join(cases)).split(" ")
    for got, wanted in zip(written, expected, strict=True):
        assert got == wanted, f"{got!a} should be {wanted!a}"


if __name__ == "__main__":
    main()
