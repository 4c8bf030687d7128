"""Kills `gridsight train` at random moments, resumes it, and compares the model with an unbroken run's.

    python benchmarks/kill_and_resume.py [--kills 50]

Half of the kills, all with SIGKILL, go to each task. A process lives until it first writes a file and then
for a random while, but every fifth is killed during that write.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import GRIDSIGHT, argument_parser, dataset, row, timed

RUNS = {
    "classifier": ("flowers", "--model", "densenet_bc_16_8", "--recipe", "paper", "--epochs", 60),
    "detector": ("bccd", "--size", 96, "--epochs", 15, "--set", "validations=15"),
}
LONGEST_LIFE = 1.5
"""In seconds, past the first write. Start-up, where nothing is at stake, would take most kills otherwise."""


def kill_once(command: list[str], folder: Path, chance: random.Random, *, while_writing: bool) -> bool:
    """Whether the process was still running when its moment came."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        # By this line, the last process's scratch file is gone.
        next((line for line in process.stderr if line.startswith(("Training", "Resuming"))), None)
        while process.poll() is None and not any(folder.glob(".unfinished-*")):
            time.sleep(0.0005)
        time.sleep(0 if while_writing else chance.uniform(0, LONGEST_LIFE))
        running = process.poll() is None
        process.kill()
    return running


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, chance, differ = parser.parse_args().kills // len(RUNS), random.Random(0), False
    row("task", "kills", "runs finished", "identical to the unbroken run")
    with tempfile.TemporaryDirectory() as scratch:
        for task, (data, *options) in RUNS.items():
            train = [
                *GRIDSIGHT,
                "train",
                *map(str, (dataset(data), *options)),
                "--set=keep=last",
                "--device=cpu",
                "--json",
                "--resume",
            ]
            folders, kills = [Path(scratch) / task, Path(scratch) / f"{task}-1"], 0
            while kills < wanted:
                if (folders[-1] / "run.json").exists():
                    folders.append(Path(scratch) / f"{task}-{len(folders)}")
                command = [sys.executable, *train, "--out", str(folders[-1])]
                kills += kill_once(command, folders[-1], chance, while_writing=kills % 5 == 4)
            for folder in (folders[0], folders[-1]):
                timed(*train, "--out", folder)
            whole, *broken = ((folder / "model.safetensors").read_bytes() for folder in folders)
            row(task, kills, len(broken), broken.count(whole))
            differ |= broken.count(whole) < len(broken)
    sys.exit(differ)


if __name__ == "__main__":
    main()
