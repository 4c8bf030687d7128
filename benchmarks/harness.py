"""What the benchmarks share: their datasets, their common options, and how a whole process is timed."""

import argparse
import itertools
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from public_data import DATA, PUBLIC, made_once, public
from synthetic_data import SYNTHETIC

from gridsight.core.files import cache_folder
from gridsight.core.threads import usable_cores
from gridsight.inference.model import Model
from gridsight.training import budget

PEERS = Path(__file__).parent / "peers"
GRIDSIGHT = ("-m", "gridsight")

# The peers report usage unless told not to.
os.environ.update(CI="true", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",  # PyTorch's copy of oneDNN, and OpenVINO's.
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}
"""ONNX Runtime has no such switch."""


class _RestartWithAvx2(argparse.Action):
    """Libraries read these variables as they load, which some have done by now."""

    def __call__(self, *_: object) -> None:
        if not AVX2.items() <= os.environ.items():
            # Compiled models and measured speeds hold for one instruction set.
            environment = os.environ | AVX2 | {"GRIDSIGHT_CACHE": str(cache_folder() / "avx2")}
            sys.exit(subprocess.call([sys.executable, *sys.argv], env=environment))


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--avx2", action=_RestartWithAvx2, nargs=0, help="run without AVX-512, VNNI or bf16")
    return parser


def dataset(name: str) -> Path:
    """A public or synthetic dataset's folder, made on first use. Any other name is one in DATA, or a path."""
    if name in PUBLIC:
        return public(name)
    if name in SYNTHETIC:
        return made_once(name, lambda out, _scratch: SYNTHETIC[name](out))
    return DATA / name if (DATA / name).exists() else Path(name)


def timed(*arguments: object, python: str = sys.executable, **variables: str) -> tuple[float, list]:
    """Run Python with `arguments`. Returns the seconds from start to exit, and its lines of JSON."""
    started = time.monotonic()
    result = subprocess.run([python, *map(str, arguments)], capture_output=True, env=os.environ | variables)
    seconds = time.monotonic() - started
    if result.returncode:
        sys.exit(result.stderr.decode())
    return seconds, [json.loads(line) for line in result.stdout.splitlines()]


def ultralytics(*arguments: object) -> dict:
    """The result of peers/ultralytics_yolo.py, run by the Python that ULTRALYTICS_PYTHON names."""
    if not (python := os.environ.get("ULTRALYTICS_PYTHON")):
        sys.exit("Set ULTRALYTICS_PYTHON to a Python that has ultralytics; see docs/benchmarks.md")
    # glibc then keeps freed memory, as it does when gridsight trains.
    allocator = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
    return timed(PEERS / "ultralytics_yolo.py", *arguments, python=python, **allocator)[1][0]


def images_per_second(model: Model, paths: list[Path]) -> float:
    """From files to results, in a program that has the model loaded and compiled."""
    # A detector stops to compile each shape that it has seen often, which spoils one or two of these.
    return statistics.median(budget.images_per_second(model, paths, seconds=3) for _ in range(7))


def repeated(items: Iterable, count: int) -> list:
    return list(itertools.islice(itertools.cycle(items), count))


def record(file: Path | None, **result: object) -> None:
    """Adds a line of JSON to `file`, if there is one, for plot.py."""
    if file:
        with file.open("a") as lines:
            print(json.dumps({**result, "processor": processor()}), file=lines)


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
    limit = ", limited to AVX2" if AVX2.items() <= os.environ.items() else ""
    return f"{names[0] if names else platform.processor()}, {usable_cores()} cores{limit}"


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
