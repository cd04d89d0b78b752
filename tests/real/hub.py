"""Pulls a real model for a test, and prints its path. Usage: hub.py SHEARS [FLAGS OF shears pull]

A failed pull skips the test only if Python cannot download a model either. The program's own
message is no evidence, since a broken downloader would blame the network too.
"""

import http.client
import os
import subprocess
import sys
import urllib.request

WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/model.safetensors"


def why_unreachable() -> str | None:
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
        return "HF_HUB_OFFLINE forbids downloads"
    endpoint = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    try:
        with urllib.request.urlopen(f"{endpoint.rstrip('/')}/{WEIGHTS}", timeout=30) as response:
            response.read(1)
    except (OSError, http.client.HTTPException) as error:
        return str(error)
    return None


def pull(program: str, *flags: str) -> str:
    pulled = subprocess.run([program, "pull", *flags], capture_output=True, text=True, check=False)
    if pulled.returncode == 0:
        return pulled.stdout.strip()
    reason = why_unreachable()
    if reason is None:
        sys.exit(f"The hub answers, but shears pull failed:\n{pulled.stderr}")
    print(f"SKIPPED: the model cannot be downloaded: {reason}", file=sys.stderr)
    sys.exit(77)


if __name__ == "__main__":
    print(pull(*sys.argv[1:]))
