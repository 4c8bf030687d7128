"""`gridsight predict`."""

import json
import re
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridsight.cli import options
from gridsight.core.choices import ViewsName
from gridsight.core.errors import GridsightError
from gridsight.core.text import printable

if TYPE_CHECKING:
    from gridsight.core.results import Prediction


@options.command(
    "predict densenet121 photo.jpg",
    "predict runs/my-data new-images --draw drawn --csv found.csv",
    takes="MODEL INPUT",
)
@click.argument("model")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "--draw", type=options.PATH, metavar="DIR", help="Save each image with its answers drawn on it."
)
@click.option("--csv", type=options.PATH, metavar="FILE", help="Write the answers as a table.")
@click.option("--coco", type=options.PATH, metavar="FILE", help="Write COCO results; needs --coco-ids.")
@click.option("--coco-ids", type=options.PATH, metavar="FILE", help="The COCO file that lists the images.")
@click.option("--voc", type=options.PATH, metavar="DIR", help="Write Pascal VOC labels.")
@click.option("--yolo", type=options.PATH, metavar="DIR", help="Write YOLO labels.")
@click.option(
    "--threshold", type=float, metavar="T", help="The lowest score to report; by default, the model's own."
)
@click.option("--tile", is_flag=True, help="Search large images in overlapping tiles.")
@click.option("--tile-size", type=int, metavar="PIXELS", help="By default, the training images' short side.")
@click.option(
    "--shard", default="0/1", metavar="I/N", help="Take only every Nth image, from the Ith, counting from 0."
)
@options.for_answering
@options.as_json
def predict(
    model: str,
    inputs: tuple[str, ...],
    draw: Path | None,
    csv: Path | None,
    coco: Path | None,
    coco_ids: Path | None,
    voc: Path | None,
    yolo: Path | None,
    threshold: float | None,
    tile: bool,
    tile_size: int | None,
    shard: str,
    views: ViewsName,
    scales: list[int],
    as_json: bool,
    **loading: Any,
) -> None:
    """Classify images, or find the objects in them."""
    import numpy as np

    from gridsight.api.load import load
    from gridsight.core.results import Failure
    from gridsight.data.inputs import find_images
    from gridsight.data.paths import PathColumn

    if (coco is None) != (coco_ids is None):
        raise GridsightError(
            "--coco and --coco-ids go together: results use the ids of the file that lists the images"
        )
    found, part = find_images(inputs), _parse_shard(shard)
    mine: PathColumn | list[Path] = found.subset(np.arange(len(found))[part])
    images: list[Path] = []
    if any((draw, csv, coco, voc, yolo)):
        from gridsight import writers  # They bring the readers, which one photo has no time for.
    if any((draw, coco, voc, yolo)):  # These check every image's place before the first is predicted.
        images = writers.without_earlier_drawings(list(found), draw) if draw else list(found)
        mine = images[part]
    loaded = load(model, **loading)
    if (coco or voc or yolo) and loaded.card.task != "detection":
        raise GridsightError(
            f"{model}: is a classifier, so it has no boxes for --coco, --voc or --yolo; use --csv"
        )
    results = loaded.stream(
        mine,
        threshold=threshold,
        tile=tile if tile_size is None else tile_size,
        views=views,
        scales=scales,
    )
    outputs = [
        draw and writers.picture_writer(draw, images),
        csv and writers.csv_writer(csv, loaded.card.task),
        coco and coco_ids and writers.coco_writer(coco, images, coco_ids),
        voc and writers.voc_writer(voc, images),
        yolo and writers.yolo_writer(yolo, images, loaded.card.names),
    ]
    failures = 0
    with ExitStack() as stack:
        writes = [stack.enter_context(output) for output in outputs if output]
        for image, result in zip(mine, results, strict=True):
            for write in writes:
                write(result)
            if as_json:
                print(json.dumps({"image": str(image), **result.to_json()}))
            if isinstance(result, Failure):
                failures += 1
                print(f"error: {printable(result.error)}", file=sys.stderr)
            elif not as_json:
                print(printable(f"{image}: {describe(result)}"))
    if failures:
        sys.exit(2 if failures == len(mine) else 1)


def _parse_shard(text: str) -> slice:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise GridsightError(f"--shard {text}: write I/N with I from 0 to N - 1, as in 0/4")
    return slice(int(match[1]), None, int(match[2]))


def describe(prediction: "Prediction") -> str:
    """One line: a classifier's best classes, or how many of each object a detector found."""
    from gridsight.core.results import Detections

    if isinstance(prediction, Detections):
        parts = [f"{count} {label}" for label, count in Counter(prediction.labels.tolist()).most_common()]
    else:
        parts = [
            f"{label} {score:.2f}"
            for label, score in zip(prediction.labels[prediction.shown], prediction.scores, strict=False)
        ]
    return ", ".join(parts) or "nothing"
