"""Samples 10 outputs for each schema in schemas/ and dialects/, and has jsonschema validate them.

Usage: outputs_test.py SHEARS MODEL [FLAGS OF shears run]
"""

import json
import re
import subprocess
import sys
import uuid
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema

SCHEMAS = sorted((Path(__file__).parent / "schemas").glob("*.json"))
DIALECTS = sorted((Path(__file__).parent / "dialects").glob("*.json"))
SUBJECTS = [
    "Ada Lovelace, 36, of London",
    "It is raining in Oslo, at 4.5 degrees",
    "Turn the kitchen light down to 20",
    "Three pencils at 1.20 euros each",
    "The meeting is on 29 February 2028 at noon",
    "What a dreadful film!",
    "My cat has used up two of her lives",
    'Say "good morning" in Japanese: おはよう',
    "ERROR 503: the disk is full",
    "Nothing at all",
]


def format_checker():
    """Without further packages, jsonschema would pass any time."""

    def is_moment(text):
        return datetime.strptime(re.sub(r"\.\d+", "", text), "%Y-%m-%dT%H:%M:%S%z")

    checker = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6"])
    for name, parse in (
        ("date-time", is_moment),
        ("time", lambda text: is_moment("2000-01-01T" + text)),
        ("uuid", uuid.UUID),
        ("uuid4", lambda text: uuid.UUID(text).version == 4),
        ("uri", lambda text: urlsplit(text).scheme),
    ):
        checker.checks(name, ValueError)(lambda v, parse=parse: not isinstance(v, str) or parse(v))
    return checker


def run(*flags, given=""):
    command = [sys.argv[1], "run", "-m", sys.argv[2], "-s", "1", *flags, *sys.argv[3:]]
    done = subprocess.run(command, input=given.encode(), capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.decode()


def count_valid(path):
    schema = json.loads(path.read_bytes())
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    kind.check_schema(schema)
    validator = kind(schema, format_checker=format_checker())
    results, _ = run("--lines", "-j", path, "-n", "4000", given="\n".join(SUBJECTS))
    for result in results:
        assert result["stop_reason"] == "eos", f"{path.name}: {result}"
        assert result["value"] == json.loads(result["text"]), f"{path.name}: {result}"
        validator.validate(result["value"])
    return len(results)


def check_cut_off():
    invoice = SCHEMAS[0].with_name("pydantic_invoice.json")
    [result], err = run("-p", SUBJECTS[3], "-j", invoice, "-n", "5", "--json")
    assert result["stop_reason"] == "length" and result["text"].startswith("{"), result
    assert "the JSON is incomplete" in err and "raise -n" in err, err


def check_warning() -> None:
    _, err = run("-p", SUBJECTS[0], "-j", '{"const": 1, "x-order": 2}', "--json")
    assert 'unknown keywords are ignored: "x-order"' in err, err


def main():
    valid = sum(map(count_valid, SCHEMAS + DIALECTS))
    assert valid == 230, valid
    print(f"{valid} outputs for {len(SCHEMAS + DIALECTS)} schemas are valid")
    check_cut_off()
    check_warning()


if __name__ == "__main__":
    main()
