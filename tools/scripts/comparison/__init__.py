"""The parts of tools/compare.py and tools/accuracy.py."""
