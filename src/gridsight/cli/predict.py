"""`gridsight predict`."""

import json
import re
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from gridsight.cli import options
from gridsight.core.errors import GridsightError
from gridsight.core.text import printable

if TYPE_CHECKING:
    from gridsight.core.results import Prediction


def predict(
    model: options.Model,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Images, globs or folders.")],
    draw: Annotated[
        Path | None, Option(metavar="DIR", help="Save each image with its answers drawn on it.")
    ] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the answers as a table.")] = None,
    coco: Annotated[Path | None, Option(metavar="FILE", help="Write COCO results; needs --coco-ids.")] = None,
    coco_ids: Annotated[
        Path | None, Option(metavar="FILE", help="The COCO file that lists the images.")
    ] = None,
    voc: Annotated[Path | None, Option(metavar="DIR", help="Write Pascal VOC labels.")] = None,
    yolo: Annotated[Path | None, Option(metavar="DIR", help="Write YOLO labels.")] = None,
    threshold: Annotated[
        float | None, Option(metavar="T", help="The lowest score to report; by default, the model's own.")
    ] = None,
    tile: Annotated[bool, Option("--tile", help="Search large images in overlapping tiles.")] = False,
    tile_size: Annotated[
        int | None,
        Option(metavar="PIXELS", help="A tile's side; by default, the training images' short side."),
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Take only every Nth image, from the Ith, counting from 0.")
    ] = None,
    views: options.Views = "center",
    scales: options.Scales = None,
    ensemble: options.Ensemble = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    as_json: options.Json = False,
) -> None:
    """Classify images, or find the objects in them."""
    from gridsight.api.loading import load
    from gridsight.core.results import Failure
    from gridsight.data import find_images, writers

    if (coco is None) != (coco_ids is None):
        raise GridsightError(
            "--coco and --coco-ids go together: results use the ids of the file that lists the images"
        )
    images = writers.without_earlier_drawings(find_images(inputs), draw) if draw else find_images(inputs)
    short_sides, mine = options.parse_scales(scales), images[_parse_shard(shard or "0/1")]
    loaded = load(model, ensemble=ensemble or (), device=device, engine=engine, precision=precision)
    if (coco or voc or yolo) and loaded.card.task != "detection":
        raise GridsightError(
            f"{model}: is a classifier, so it has no boxes for --coco, --voc or --yolo; use --csv"
        )
    results = loaded.stream(
        mine,
        threshold=threshold,
        tile=tile if tile_size is None else tile_size,
        views=views,
        scales=short_sides,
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
        raise typer.Exit(2 if failures == len(mine) else 1)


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
