"""Runs the examples. With $SHEARS_REAL_MODELS they must do their work, and without it only run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import hub
from tiny_program import ProgramTest, text_of

EXAMPLES = Path(__file__).parents[2] / "examples"
IS_REAL = "SHEARS_REAL_MODELS" in os.environ


class ExamplesTest(ProgramTest):
    def example(
        self, name, *arguments, given=b"", real_model="HuggingFaceTB/SmolLM2-360M-Instruct"
    ):
        environment = dict(os.environ)
        if IS_REAL:
            hub.pull(os.environ["SHEARS_PROGRAM"], real_model)
            del environment["SHEARS_MODEL"]
        command = [sys.executable, EXAMPLES / name, *arguments]
        out = subprocess.check_output(command, input=given, cwd=self.folder, env=environment)
        print(out.decode())
        return out.decode()

    def test_the_home_assistant_survives_a_restart(self):
        def converse(requests):
            model = "ibm-granite/granite-4.0-350m"
            return self.example("home_assistant.py", "home", given=requests, real_model=model)

        converse(b"My cat is called Biscuit.\n\nTurn on the kitchen light.\n")
        before = self.read("home/chat.state")
        after = converse(b"Set the temperature to 21 degrees.\nWhat is my cat called?\n")
        self.assertGreater(len(self.read("home/chat.state")), len(before))
        if IS_REAL:
            devices = json.loads(self.read("home/home.json"))
            self.assertEqual(devices, {"kitchen light": "on", "thermostat": "21 degrees"})
            self.assertIn("Biscuit", after)

    def test_the_manuals_answer_questions(self):
        (self.folder / "manuals/kitchen").mkdir(parents=True)
        self.write("manuals/pump.txt", f"{text_of(30_000)}\n\nReplace the filter every 90 days.")
        self.write("manuals/kitchen/OVEN.MD", "Error E7 means a blocked fan.\r\n".encode("utf-16"))
        questions = "How often should I replace the filter?", "What does error E7 mean?", "Quaggas?"
        out = self.example("ask_manuals.py", "manuals", *questions)
        self.assertRegex(out, r"(?s)see pump.txt:\d+\n.*see kitchen/OVEN.MD:1\n.*No manual has")
        if IS_REAL:
            self.assertRegex(out, r"(?s)90 days.*see pump.*fan")

    def test_the_watcher_labels_each_line(self):
        lines = {
            "GET /about.html 200 in 8 ms": "success",
            "sent 14 messages to the queue": "success",
            "certificate renewed for example.org": "success",
            "database migration completed": "success",
            "user omar signed in": "success",
            "cannot connect to the database: connection refused": "failure",
            "PUT /upload 503 Service Unavailable": "failure",
            "I/O error on device sda1": "failure",
            "authentication failed for user root": "failure",
            "kernel panic: not syncing": "failure",
        }
        given = "\r\n\r\n".join(lines).encode("utf-8-sig")
        rows = re.findall(r"(\w+) +(\d+)%  (.*)\n", self.example("watch_log.py", given=given))
        self.assertEqual([line for _, _, line in rows], list(lines))
        if IS_REAL:
            self.assertGreaterEqual(sum(lines[line] == label for label, _, line in rows), 8)
            self.assertTrue(all(50 <= int(confidence) <= 100 for _, confidence, _ in rows))
