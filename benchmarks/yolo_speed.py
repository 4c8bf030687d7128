"""gridsight's detectors beside ultralytics' YOLO11n on OpenVINO, from files to boxes at the same input size.

    python benchmarks/yolo_speed.py aquarium MODEL... [--images 600] [--int8]

Each program is timed with its model loaded, on the `val` images. YOLO11n gets the first model's number of
classes and its commonest input size. Its weights are untrained, which spares it most of NMS.
"""

import statistics
import tempfile
from pathlib import Path

from harness import argument_parser, dataset, images_per_second, processor, repeated, row, ultralytics
from yolo_training import copy_images, write_yolo

import gridsight
from gridsight.data import scoring_data


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--images", type=int, default=600)
    parser.add_argument("--int8", action="store_true", help="also time YOLO11n after NNCF's quantisation")
    arguments = parser.parse_args()
    data = scoring_data(dataset(arguments.data), split="val")
    models = {name: gridsight.load(name, device="cpu") for name in arguments.models}
    sizes = {
        name: statistics.mode(model.card.resize.prepare(path).pixels.shape[:2] for path in data.split.paths)
        for name, model in models.items()
    }
    size, classes = sizes[arguments.models[0]], len(models[arguments.models[0]].card.classes)
    print(processor())
    row("program", "input", "images/s", "times the first")
    with tempfile.TemporaryDirectory() as scratch:
        folder = copy_images(repeated(data.split.paths, arguments.images), Path(scratch, "timed"))
        forms, speeds = {"YOLO11n": ()}, []

        def report(program: str, size: tuple[int, int], speed: float) -> None:
            speeds.append(speed)
            row(program, f"{size[1]} by {size[0]}", f"{speed:.1f}", f"{speed / speeds[0]:.2f}")

        if arguments.int8:
            splits = dict.fromkeys(("train", "val"), data.split.subset(range(min(32, len(data.split)))))
            forms["YOLO11n int8"] = ("--int8", write_yolo(splits, data.dataset.classes, Path(scratch)))
        for name, options in forms.items():
            result = ultralytics("speed", folder, "--size", *size, "--classes", classes, *options)
            report(f"{name}, {result['mode']}", size, result["images_per_second"])
        for name, model in models.items():
            report(Path(name).name, sizes[name], images_per_second(model, sorted(folder.iterdir())))


if __name__ == "__main__":
    main()
