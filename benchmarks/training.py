"""What `gridsight train DATA --minutes M` reaches, and how long the command really takes.

    python benchmarks/training.py bccd 5 [--seeds 0 1] [--keep DIR]

DATA is a folder of ../shared/data or a stand-in. Scores come from `gridsight eval`, on `test` where
there is one and otherwise on `val`.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import DATA, GRIDSIGHT, row, timed
from stand_ins import STAND_INS


def train_and_score(data: Path, minutes: float, seed: int, out: Path) -> tuple[float, dict]:
    """The seconds that `train` took, and what `eval` then said."""
    seconds, _ = timed(
        *GRIDSIGHT, "train", data, "--minutes", minutes, "--seed", seed, "--out", out, "--json"
    )
    _, (evaluation,) = timed(*GRIDSIGHT, "eval", out, data, "--json")
    return seconds, evaluation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("minutes", type=float)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, name, scores = arguments.keep or Path(scratch), arguments.data, []
        data = STAND_INS[name](folder / name) if name in STAND_INS else DATA / name
        for seed in arguments.seeds:
            out = folder / f"{name}-{arguments.minutes:g}-{seed}"
            seconds, evaluation = train_and_score(data, arguments.minutes, seed, out)
            scores.append(evaluation["metrics"])
            shown = (f"{metric} {value:.3f}" for metric, value in scores[-1].items())
            row(name, f"seed {seed}", f"{seconds:.0f} s", evaluation["split"], *shown)
    row(
        name,
        "mean",
        *(f"{metric} {statistics.mean(one[metric] for one in scores):.3f}" for metric in scores[0]),
    )


if __name__ == "__main__":
    main()
