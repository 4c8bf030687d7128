"""What `gridsight train DATA --minutes M` reaches, and how long the command really takes.

    python benchmarks/training.py bccd 5 [--seeds 0 1] [--keep DIR] [OPTIONS OF train]

DATA is a name from public_data.py or synthetic_data.py, or anything that `train` takes.
Scores come from `gridsight eval`, on `test` where there is one and otherwise on `val`.
"""

import statistics
import tempfile
from pathlib import Path

from harness import argument_parser, dataset, row, train_and_score


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("minutes", type=float)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, name, scores = arguments.keep or Path(scratch), arguments.data, []
        data = dataset(name)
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
