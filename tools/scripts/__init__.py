"""The parts of the scripts in tools/."""
