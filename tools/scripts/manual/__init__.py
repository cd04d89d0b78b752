"""The parts of tools/make_manual.py."""
