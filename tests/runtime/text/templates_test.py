"""Compares Shears' chats with Jinja's rendering of published templates, byte for byte.

Usage: templates_test.py WRITE_CHAT FOLDER. The templates are not part of this project.
"""

import datetime
import itertools
import re
import subprocess
import sys
from pathlib import Path

SYSTEM = [("system", "Be brief. ")]
FIRST = [("user", " \u00a0Why is\n\nthe sky blue?\u3000\n")]
MORE = [("assistant", "Light scatters. "), ("user", "\nAnd at dusk? ")]
CHATS = [FIRST, SYSTEM + FIRST, FIRST + MORE, SYSTEM + FIRST + MORE]


def skip(reason):
    print("SKIPPED:", reason)
    sys.exit(77)


def refuse(message):
    raise ValueError(message)


def render(source, chat, reasoning):
    """As transformers does."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    source = re.sub(r"({%-? *)(end)?generation", r"\1\2with", source)
    return jinja.from_string(source).render(
        messages=[{"role": role, "content": text} for role, text in chat],
        add_generation_prompt=True,
        enable_thinking=reasoning,
        bos_token="<s>",
        eos_token="</s>",
        strftime_now=datetime.date(2025, 3, 5).strftime,
        raise_exception=refuse,
    )


def main():
    program, folder = sys.argv[1:]
    paths = sorted(Path(folder).glob("*.jinja"))
    if not paths:
        skip(f"the comparison with Jinja needs published templates in {folder}")
    compared = failed = 0
    for path, chat, reasoning in itertools.product(paths, CHATS, (True, False)):
        # Mistral's third template moves the system prompt to the newest turn. A stream cannot.
        if "loop.last and system_message" in path.read_text() and chat == SYSTEM + FIRST + MORE:
            print(f"{path.name}: not compared with a system prompt and several turns")
            continue
        try:
            expected = render(path.read_text(), chat, reasoning)
        except ImportError:
            skip("the comparison with Jinja needs Python's jinja2")
        except ValueError:
            assert chat[0] == SYSTEM[0], f"{path} refuses a chat that has no system prompt"
            continue
        words = [program, path, "on" if reasoning else "off", *itertools.chain(*chat)]
        written = subprocess.run(words, check=True, capture_output=True).stdout.decode()
        compared += 1
        if written != expected:
            failed += 1
            print(f"{path.name}:\n  Jinja  {expected!r}\n  Shears {written!r}")
    print(f"{compared} chats of {len(paths)} templates, {failed} of them different")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
