"""What `train --background` does to a one-class detector's false alarms and to its AP50.

    python benchmarks/false_alarms.py [--data safety] [--label helmet] [OPTIONS OF train]

Of the `photos`, 100 are the background to train with, and 200 others measure the false alarms. A few of them
may hold the object. Give a budget, such as --minutes 3 or --epochs 1.
"""

import shutil
import tempfile
from pathlib import Path

from harness import GRIDSIGHT, argument_parser, dataset, processor, row, timed


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--data", default="safety")
    parser.add_argument("--label", default="helmet")
    arguments, options = parser.parse_known_args()
    data = (dataset(arguments.data), "--classes", arguments.label, "--json")
    photos = sorted(dataset("photos").rglob("*.jpg"))
    print(processor())
    row("background", "AP50", "false alarms")
    with tempfile.TemporaryDirectory() as scratch:
        learned, others = Path(scratch, "learned"), Path(scratch, "others")
        for folder, paths in ((learned, photos[:100]), (others, photos[100:300])):
            folder.mkdir()
            for path in paths:
                shutil.copy(path, folder)
        for name, background in (("none", ()), ("100 photos", ("--background", learned))):
            out = Path(scratch, name)
            timed(*GRIDSIGHT, "train", *data, "--out", out, *background, *options)
            # One of `safety`'s val labels has no image.
            scoring = ("--split", "val", "--background", others, "--skip-unreadable")
            _, (scored,) = timed(*GRIDSIGHT, "eval", out, *data, *scoring)
            row(name, *(f"{scored['metrics'][key]:.3f}" for key in ("ap50", "false_alarms")))


if __name__ == "__main__":
    main()
