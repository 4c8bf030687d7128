"""How many swapped labels come early in a run's `report-label-errors.csv`.

    python benchmarks/label_errors.py [--data flowers] [--keep DIR] [OPTIONS OF train]

A twentieth of the images, in every split, move to another class's folder. Give a budget, such as --minutes 1.
"""

import csv
import random
import shutil
import tempfile
from pathlib import Path

from harness import GRIDSIGHT, argument_parser, dataset, row, timed

SWAPPED, READ = 0.05, 0.1


def swap_labels(data: Path) -> set[str]:
    """Returns the new paths, within `data`, of the images that were moved."""
    images, chance, moved = sorted(data.glob("*/*/*")), random.Random(0), set()
    for image in chance.sample(images, round(SWAPPED * len(images))):
        folder = chance.choice(sorted(set(image.parents[1].iterdir()) - {image.parent}))
        moved.add(image.rename(folder / f"moved-{image.parent.name}-{image.name}"))
    return {path.relative_to(data).as_posix() for path in moved}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--data", default="flowers")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the data and the run in")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        data = shutil.copytree(
            dataset(arguments.data), folder / "data", ignore=shutil.ignore_patterns("test")
        )
        moved = swap_labels(data)
        timed(*GRIDSIGHT, "train", data, "--out", folder / "run", "--json", *options)
        with (folder / "run" / "report-label-errors.csv").open(encoding="utf-8-sig", newline="") as file:
            ranked = [entry["image"] for entry in csv.DictReader(file)]
    found = moved.intersection(ranked[: round(READ * len(ranked))])
    row(
        arguments.data,
        f"{len(ranked)} listed",
        f"{len(found)} of {len(moved)} swapped in the first {READ:.0%}",
    )


if __name__ == "__main__":
    main()
