"""Every figure on running a trained model, as Markdown tables.

    python benchmarks/inference.py [PART...] [--models NAME...] [--keep DIR]

Parts that need a trained model train it first, for the minutes in `TRAINED`, unless `--keep` holds it.
"""

import functools
import tempfile
from pathlib import Path

import detector_speed
import optimize_speed
import predict_speed
from harness import GRIDSIGHT, argument_parser, dataset, processor, timed

TRAINED = {
    "flowers": ("flowers", "--model", "densenet121", "--minutes", 1),
    "flowers-light": ("flowers", "--prefer", "speed", "--minutes", 2),
    "flowers-vgg16": ("flowers", "--model", "vgg16", "--minutes", 3),
    "bccd": ("bccd", "--minutes", 5),
}
PARTS = (
    "photos",
    "large-photos",
    "calls",
    "memory",
    "detector",
    "optimize-published",
    "optimize-trained",
    "light",
)


def trained(name: str, folder: Path) -> Path:
    data, *options = TRAINED[name]
    if not (folder / name).exists():
        timed(*GRIDSIGHT, "train", dataset(data), *options, "--out", folder / name, "--json")
    return folder / name


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--models", nargs="+", default=["densenet121", "resnet50", "vgg16"])
    parser.add_argument("--trained", nargs="+", choices=TRAINED, default=["flowers", "flowers-vgg16", "bccd"])
    parser.add_argument("--keep", type=Path, help="a folder to leave the models in")
    arguments = parser.parse_args()
    print(processor())
    with tempfile.TemporaryDirectory() as scratch:
        folder, models = arguments.keep or Path(scratch), arguments.models
        folder.mkdir(parents=True, exist_ok=True)
        run = functools.partial(trained, folder=folder)
        parts = {
            "photos": lambda: predict_speed.photos(models, folder),
            "large-photos": lambda: predict_speed.large_photos(models[0], folder),
            "calls": lambda: predict_speed.calls(models[0]),
            "memory": lambda: predict_speed.memory(Path(scratch)),
            "detector": lambda: detector_speed.against_faster_rcnn(run("bccd"), folder),
            "optimize-published": lambda: optimize_speed.published(models, folder),
            "optimize-trained": lambda: optimize_speed.trained(
                {run(name): dataset(TRAINED[name][0]) for name in arguments.trained}, folder
            ),
            "light": lambda: optimize_speed.light(
                run("flowers-light"), run("flowers"), dataset("flowers"), folder
            ),
        }
        for name in arguments.parts or PARTS:
            print(f"\n{name}")
            parts[name]()


if __name__ == "__main__":
    main()
