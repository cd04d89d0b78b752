#!/usr/bin/env python3
"""Answers questions from the .txt and .md files under FOLDER, and says where it found each answer.
The model reads only the passages that match a question, so the folder may have any size.

Usage: ask_manuals.py FOLDER QUESTION...
"""

import sys
from pathlib import Path

import shears


def main(folder: Path, questions: list[str]) -> None:
    manuals = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".txt", ".md"))
    if not manuals:
        sys.exit(f"error: there is no .txt or .md file under {folder}")
    model = shears.Model(memory="512M")
    for question in questions:
        answer = model.chat().stream(
            question, files=manuals, skim=True, temperature=0, max_tokens=200
        )
        for piece in answer:
            print(piece, end="", flush=True)
        if not answer.reply.sources:
            print("No manual has a word of that question.", end="")
        print()
        for source in answer.reply.sources:
            print(f"  see {source.path.relative_to(folder)}:{source.line}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        main(Path(sys.argv[1]), sys.argv[2:])
    except shears.Error as error:
        sys.exit(f"error: {error}")
