"""What `gridsight train DATA --minutes M` reaches, and how long the command really takes.

    python benchmarks/training.py bccd 5 [--seeds 0 1] [--keep DIR] [OPTIONS OF train]

DATA is a folder of ../shared/data, a stand-in, a benchmark's name or an absolute path.
Scores come from `gridsight eval`, on `test` where there is one and otherwise on `val`.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import row, train_and_score
from stand_ins import dataset_called

from gridsight.downloads import BENCHMARKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("minutes", type=float)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, name, scores = arguments.keep or Path(scratch), arguments.data, []
        data = name if name in BENCHMARKS else dataset_called(name, folder)
        for seed in arguments.seeds:
            out = folder / f"{Path(name).name}-{arguments.minutes:g}-{seed}"
            seconds, metrics = train_and_score(
                data, out, "--minutes", arguments.minutes, "--seed", seed, *options
            )
            scores.append(metrics)
            shown = (f"{metric} {value:.3f}" for metric, value in scores[-1].items())
            row(name, f"seed {seed}", f"{seconds:.0f} s", *shown)
    row(
        name,
        "mean",
        *(f"{metric} {statistics.mean(one[metric] for one in scores):.3f}" for metric in scores[0]),
    )


if __name__ == "__main__":
    main()
