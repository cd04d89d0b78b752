#!/usr/bin/env python3
"""A home assistant with two tools. It keeps the chat and the home in FOLDER, so it survives a
restart. Type one request a line.

Usage: home_assistant.py FOLDER
"""

import json
import os
import sys
from pathlib import Path
from typing import Literal

import shears

MODEL = os.environ.get("SHEARS_MODEL", "ibm-granite/granite-4.0-350m")  # It is good at tools.


class Home:
    """It stands in for real devices with a JSON file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.devices: dict[str, str] = json.loads(path.read_text()) if path.exists() else {}

    def switch_light(self, room: Literal["kitchen", "bedroom", "hall"], on: bool) -> str:
        """Turns the light in a room on or off."""
        return self._set(f"{room} light", "on" if on else "off")

    def set_thermostat(self, celsius: int) -> str:
        """Sets the temperature of the house."""
        if not 5 <= celsius <= 30:
            return "Nothing changed: the temperature must be from 5 to 30 degrees."
        return self._set("thermostat", f"{celsius} degrees")

    def _set(self, device: str, value: str) -> str:
        self.devices[device] = value
        self.path.write_text(json.dumps(self.devices))
        return f"The {device} is now {value}."


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    home, state = Home(folder / "home.json"), folder / "chat.state"
    chat = shears.Model(MODEL, memory="512M").chat(
        system="You are a home assistant. Call a tool only if the user asks for a change.",
        tools=[home.switch_light, home.set_thermostat],
    )
    if state.exists():
        chat.load(state)
    for request in filter(None, map(str.strip, sys.stdin)):
        reply = chat.send(request, temperature=0, max_tokens=200)
        chat.save(state)
        # A small model may claim a change that failed, so the tools speak for themselves.
        print(" ".join(call.result for call in reply.tool_calls) or reply.text, flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        main(Path(sys.argv[1]))
    except shears.Error as error:
        sys.exit(f"error: {error}")
