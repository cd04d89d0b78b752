"""Every command works on a stack as small as that of a thread of musl."""

import os
import resource
import subprocess

from tiny_program import FAMILIES, ProgramTest, text_of

# The kernel takes a random 8 KiB or less of 128 KiB, so what runs in this always runs in those.
STACK_BYTES = 120 << 10


def shrink_stack() -> None:
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))


class SmallStackTest(ProgramTest):
    def test_each_command(self) -> None:
        if not os.environ["SHEARS_UNSANITIZED"]:
            self.skipTest("a sanitizer enlarges every frame")
        model = os.environ["SHEARS_MODEL"]
        self.write("text", text_of(2000))
        self.write("any.json", "{}")
        for command in [
            "tokenize -p hello",
            "tokenize -f text",
            "inspect",
            "pull -o pulled.gguf",
            f"convert {FAMILIES / 'llama3'} -o converted.gguf",
            "schema any.json -o any.automaton",
            "plan",
            "run -f text -n 4 -t 2 --prompt-cache prompt.state",
            "run -f text -n 4 -t 2 --prompt-cache prompt.state",
            "run -p hello -n 4 --lines",
            "chat -n 4 --prompt-cache chat.state",
            "chat -n 4 --prompt-cache chat.state",
            "bench -p 8 -n 2 -r 1",
            "perplexity -f text -c 32",
            "analyze -f text -o page.html",
            "calibrate -f text -o tiny.profile",
        ]:
            with self.subTest(command=command):
                done = subprocess.run(
                    [os.environ["SHEARS_PROGRAM"], *command.split()],
                    input=b"hello\n",
                    capture_output=True,
                    cwd=self.folder,
                    env={"SHEARS_MODEL": model, "HOME": str(self.folder)},
                    preexec_fn=shrink_stack,
                )
                self.assertEqual(done.returncode, 0, done.stderr)
