"""The command line that the scripts share."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts.comparison.process import CompareError


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    built = Path(__file__).parents[3] / "build/release/shears"
    parser.add_argument(
        "--shears", default=str(built), help="the shears program (default: the release build)"
    )
    return parser


@contextmanager
def exit_on_failure() -> Iterator[None]:
    try:
        yield
    except (CompareError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
