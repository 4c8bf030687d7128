"""What ultralytics reaches in some minutes of training, by gridsight's own scorer. training.py is our side.

    python benchmarks/yolo_training.py aquarium 1 5 [--record FILE] [--set imgsz=512 ...]

It trains YOLOv5n from the COCO weights of its backbone and neck, and a new head. YOLO11n with all of its
COCO weights would do better. `--set` changes ultralytics' settings. Scores are on `val`.
"""

import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
import yaml
from harness import argument_parser, dataset, processor, record, repeated, row, ultralytics

from gridsight.core.images import read_header
from gridsight.data import training_data
from gridsight.data.dataset import Split
from gridsight.metrics.detection import score_detection
from gridsight.metrics.scores import GroundTruth, ImageDetections


def copy_images(paths: list[Path], folder: Path) -> Path:
    """Named by position. They are copies, because ultralytics writes into a dataset and rewrites JPEGs."""
    folder.mkdir(parents=True)
    for number, path in enumerate(paths):
        shutil.copyfile(path, folder / f"{number}{path.suffix}")
    return folder


def write_yolo(splits: dict[str, Split], classes: tuple[str, ...], folder: Path) -> Path:
    """Returns the dataset's YAML file."""
    for name, split in splits.items():
        copy_images(list(split.paths), folder / name / "images")
        (folder / name / "labels").mkdir()
        for number, sample in enumerate(split):
            boxes = sample.boxes / np.tile(read_header(sample.path).size, 2)
            rows = np.c_[sample.labels, (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
            np.savetxt(folder / name / "labels" / f"{number}.txt", rows[~sample.ignored], "%.6g")
    layout = {name: f"{name}/images" for name in splits}
    (folder / "data.yaml").write_text(yaml.safe_dump({"path": str(folder), "names": list(classes), **layout}))
    return folder / "data.yaml"


def score(detections: dict[str, list], split: Split, classes: int) -> dict[str, float]:
    """A detection is a row of x1, y1, x2, y2, score and class."""
    tables = (np.float32(detections[str(number)]).reshape(-1, 6) for number in range(len(split)))
    found = [ImageDetections(rows[:, :4], rows[:, 5].astype(int), rows[:, 4]) for rows in tables]
    truths = [GroundTruth(sample.boxes, sample.labels, sample.ignored) for sample in split]
    return score_detection(truths, found, classes).overall


def trained_speed(result: dict, paths: list[Path], folder: Path) -> float:
    """On OpenVINO, at the size of its training and the shape of the commonest image."""
    width, height = statistics.mode(read_header(path).size for path in paths)
    size = [32 * int(np.ceil(result["size"] * side / max(width, height) / 32)) for side in (height, width)]
    images = copy_images(repeated(paths, 400), folder)
    return ultralytics("speed", images, "--size", *size, "--weights", result["weights"])["images_per_second"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("minutes", type=float, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--record", type=Path, help="a file to add the results to, with the model's speed")
    arguments = parser.parse_args()
    data, checkpoint = training_data(dataset(arguments.data), seed=0), dataset("yolov5n") / "yolov5n.pt"
    classes, options = data.dataset.classes, ("--seed", arguments.seed, "--set", *arguments.set)
    print(processor())
    row("data", "seconds", "steps", "AP50", "AP", "images/s")
    for minutes in arguments.minutes:
        with tempfile.TemporaryDirectory() as scratch:
            config = write_yolo({"train": data.train, "val": data.val}, classes, Path(scratch))
            result = ultralytics("train", config, checkpoint, "--minutes", minutes, *options)
            speed = arguments.record and trained_speed(result, list(data.val.paths), Path(scratch, "timed"))
        metrics, seconds = score(result["detections"], data.val, len(classes)), result["seconds"]
        scores = (f"{metrics[name]:.3f}" for name in ("ap50", "ap"))
        row(arguments.data, f"{seconds:.0f}", result["steps"], *scores, f"{speed:.0f}" if speed else "")
        where = {"program": "ultralytics YOLOv5n", "data": arguments.data, "split": "val", "minutes": minutes}
        record(arguments.record, **where, seconds=seconds, metrics=metrics, images_per_second=speed)


if __name__ == "__main__":
    main()
