"""200 turns with the default model in 256 slots. Usage: long_chat_test.py SHEARS [FLAGS]

It goes far past the model's trained context. It prints the speeds, and checks all else.
"""

import re
import statistics
import subprocess
import sys
from pathlib import Path

from hub import pull

SYSTEM = "You are a helpful assistant. The user's dog is called Biscuit."
PIN = "The door code is 4711."
CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Italy": "Rome",
    "Egypt": "Cairo",
    "Spain": "Madrid",
    "Germany": "Berlin",
    "Russia": "Moscow",
    "Greece": "Athens",
    "Norway": "Oslo",
    "Peru": "Lima",
}
TOPICS = ["bees", "volcanoes", "bread", "the moon", "chess", "rivers", "trains", "owls", "rain"]


class Chat:
    def __init__(self):
        flags = ["-c", "256", "-sys", SYSTEM, "--temp", "0", "-n", "120", *sys.argv[2:]]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.argv[1], "chat", *flags], text=True, **pipes)

    def say(self, message):
        """Gives the reply, the tokens so far and the reply's speed."""
        print(message, "/stats", sep="\n", file=self.process.stdin, flush=True)
        reply = ""
        for line in self.process.stdout:
            if found := re.match(r"(\d+) tokens, \d+ evicted.*generated at ([\d.]+)/s", line):
                return reply.strip(), int(found[1]), float(found[2])
            reply += line
        raise AssertionError("the chat ended")

    def resident_kib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1])


def main():
    pull(sys.argv[1])
    chat, speeds, memory, known = Chat(), [], [], []
    for turn in range(200):
        if turn == 20:
            chat.say("/pin " + PIN)
        if turn % 2 == 0:
            topic = TOPICS[turn // 2 % len(TOPICS)]
            speeds.append(chat.say(f"Tell me something about {topic}.")[2])
        else:
            country, capital = list(CAPITALS.items())[turn // 2 % len(CAPITALS)]
            known.append(capital in chat.say(f"What is the capital of {country}?")[0])
        memory.append(chat.resident_kib())
    dog, code = chat.say("What is my dog called?"), chat.say("What is the door code?")
    chat.process.communicate()

    first, last = statistics.median(speeds[5:25]), statistics.median(speeds[-20:])
    print(f"{code[1]} tokens; {first} a second in turns 10 to 50, and {last} in the last 40")
    print(f"{memory[0]} KiB after one turn, and {memory[-1]} at the end")
    print(f"{sum(known)} of {len(known)} capitals; {dog[0]!r}; {code[0]!r}")
    assert max(memory) - memory[0] < 256
    assert sum(known[-20:]) >= 18
    assert "Biscuit" in dog[0] and "4711" in code[0]


if __name__ == "__main__":
    main()
