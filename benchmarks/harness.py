"""What the benchmarks share: their datasets, their common options, and how a whole process is timed."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from public_data import DATA, PUBLIC, made_once, public
from synthetic_data import SYNTHETIC

from gridsight.core.files import cache_folder
from gridsight.core.threads import usable_cores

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
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--avx2", action=_RestartWithAvx2, nargs=0, help="run without AVX-512, VNNI or bf16")
    return parser


def dataset(name: str) -> Path:
    """A public or synthetic dataset's folder, made on first use. Any other name is one in DATA, or a path."""
    if name in PUBLIC:
        return public(name)
    if name in SYNTHETIC:
        return made_once(name, lambda out, _scratch: SYNTHETIC[name](out))
    return DATA / name if (DATA / name).exists() else Path(name)


def timed(*arguments: object, python: object = sys.executable) -> tuple[float, list]:
    """Run Python with `arguments`. Returns the seconds from start to exit, and its lines of JSON."""
    started = time.monotonic()
    result = subprocess.run([*map(str, (python, *arguments))], capture_output=True)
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
    limit = ", limited to AVX2" if AVX2.items() <= os.environ.items() else ""
    return f"{names[0] if names else platform.processor()}, {usable_cores()} cores{limit}"


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
