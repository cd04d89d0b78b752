"""The parts of tools/make_quality.py."""
