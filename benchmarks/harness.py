"""What the benchmarks share: where the data is, and how a whole process is timed."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from gridsight.core.threads import usable_cores

DATA = Path(__file__).parents[2] / "shared" / "data"
PEERS = Path(__file__).parent / "peers"
GRIDSIGHT = ("-m", "gridsight")

# The peers report usage unless told not to.
_ENVIRONMENT = {
    **os.environ,
    "CI": "true",
    "NNCF_CI": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def timed(*arguments: object) -> tuple[float, list]:
    """Run Python with `arguments`. Returns the seconds from start to exit, and its lines of JSON."""
    started = time.monotonic()
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, env=_ENVIRONMENT)
    seconds = time.monotonic() - started
    if result.returncode:
        sys.exit(result.stderr.decode())
    return seconds, [json.loads(line) for line in result.stdout.splitlines()]


def train_and_score(
    data: object, out: Path, *options: object, split: str | None = None
) -> tuple[float, dict]:
    """The seconds that `train` took, and the metrics that `eval` then gave."""
    seconds, _ = timed(*GRIDSIGHT, "train", data, "--out", out, "--json", *options)
    _, (evaluation,) = timed(*GRIDSIGHT, "eval", out, data, "--json", *(("--split", split) if split else ()))
    return seconds, evaluation["metrics"]


def processor() -> str:
    names = (
        re.findall(r"model name\s*: (.*)", info.read_text())
        if (info := Path("/proc/cpuinfo")).exists()
        else []
    )
    return f"{names[0] if names else platform.processor()}, {usable_cores()} cores"


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
