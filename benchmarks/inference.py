"""Every figure on running a trained model, as Markdown tables.

    python benchmarks/inference.py [PART...] [--models NAME...] [--keep DIR]

Parts that need a trained model train it first, for the minutes in `TRAINED`, unless `--keep` holds it.
"""

import argparse
import functools
import tempfile
from pathlib import Path

import detector_speed
import optimized
import prediction
from harness import DATA, GRIDSIGHT, processor, timed

TRAINED = {
    "flowers": ("flowers", "--minutes", 1),
    "flowers-vgg16": ("flowers", "--model", "vgg16", "--minutes", 3),
    "bccd": ("bccd", "--minutes", 5),
}
PARTS = ("photos", "large-photos", "calls", "memory", "detector", "optimize-published", "optimize-trained")


def trained(name: str, folder: Path) -> Path:
    data, *options = TRAINED[name]
    if not (folder / name).exists():
        timed(*GRIDSIGHT, "train", DATA / data, *options, "--out", folder / name, "--json")
    return folder / name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--models", nargs="+", default=["densenet121", "resnet50", "vgg16"])
    parser.add_argument("--trained", nargs="+", choices=TRAINED, default=list(TRAINED))
    parser.add_argument("--keep", type=Path, help="a folder to leave the models in")
    arguments = parser.parse_args()
    print(processor())
    with tempfile.TemporaryDirectory() as scratch:
        folder, models = arguments.keep or Path(scratch), arguments.models
        folder.mkdir(parents=True, exist_ok=True)
        run = functools.partial(trained, folder=folder)
        parts = {
            "photos": lambda: prediction.photos(models, folder),
            "large-photos": lambda: prediction.large_photos(models[0], folder),
            "calls": lambda: prediction.calls(models[0]),
            "memory": lambda: prediction.memory(Path(scratch)),
            "detector": lambda: detector_speed.against_faster_rcnn(run("bccd"), folder),
            "optimize-published": lambda: optimized.published(models, folder),
            "optimize-trained": lambda: optimized.trained(
                {run(name): DATA / TRAINED[name][0] for name in arguments.trained}, folder
            ),
        }
        for name in arguments.parts or PARTS:
            print(f"\n{name}")
            parts[name]()


if __name__ == "__main__":
    main()
