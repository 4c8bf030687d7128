"""What `gridsight train DATA --minutes M` reaches, and how long the command really takes.

    python benchmarks/training.py bccd 5 [--seeds 0 1] [--keep DIR] [--record FILE] [OPTIONS OF train]

DATA is a name from public_data.py or synthetic_data.py, or anything that `train` takes. Scores come from
`gridsight eval`, by default on `test` where there is one and otherwise on `val`.
"""

import re
import statistics
import tempfile
from pathlib import Path

from harness import (
    argument_parser,
    dataset,
    images_per_second,
    processor,
    record,
    row,
    train_and_score,
)

import gridsight
from gridsight.data import scoring_data
from gridsight.downloads import locate_dataset


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("minutes", type=float)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--split", help="the one to score on; the peers score on val")
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs in")
    parser.add_argument("--record", type=Path, help="a file to add the results to, with each model's speed")
    arguments, options = parser.parse_known_args()
    name, minutes, split, scores = arguments.data, arguments.minutes, arguments.split, []
    data, program = dataset(name), " ".join(("gridsight", *options))
    print(processor())
    with tempfile.TemporaryDirectory() as scratch:
        for seed in arguments.seeds:
            label = re.sub(r"[^\w.]+", "-", " ".join((data.name, f"{minutes:g}", *options, str(seed))))
            out = (arguments.keep or Path(scratch)) / label
            seconds, metrics = train_and_score(
                data, out, "--minutes", minutes, "--seed", seed, *options, split=split
            )
            scores.append(metrics)
            row(
                name,
                f"seed {seed}",
                f"{seconds:.0f} s",
                *(f"{key} {value:.3f}" for key, value in metrics.items()),
            )
            if arguments.record:
                scored = scoring_data(locate_dataset(str(data)), split=split)
                speed = images_per_second(gridsight.load(out), list(scored.split.paths))
                row(name, f"seed {seed}", f"{speed:.1f} images/s")
                where = {"program": program, "data": name, "split": scored.name, "minutes": minutes}
                record(arguments.record, **where, seconds=seconds, metrics=metrics, images_per_second=speed)
    row(name, "mean", *(f"{key} {statistics.mean(one[key] for one in scores):.3f}" for key in scores[0]))


if __name__ == "__main__":
    main()
