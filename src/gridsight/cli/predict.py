"""`gridsight predict`."""

import errno
import json
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from gridsight.cli import options
from gridsight.core.errors import GridsightError
from gridsight.core.text import printable

if TYPE_CHECKING:
    from gridsight.core.results import Prediction, Result
    from gridsight.inference.summary import Totals

_DESTINATIONS = ("draw", "csv", "crops", "coco", "coco_ids", "voc", "yolo")
_LOADING = ("ensemble", "device", "engine", "precision")


@options.command(
    "predict densenet121 photo.jpg",
    "predict runs/my-data new-images --draw drawn --csv found.csv",
    "predict rfcn street.mp4 --classes car,bus --track --draw drawn",
    takes="MODEL INPUT",
)
@click.argument("model")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--draw", type=options.PATH, metavar="DIR", help="Save each input with its predictions drawn.")
@click.option("--csv", type=options.PATH, metavar="FILE", help="Write the predictions as a table.")
@click.option("--crops", type=options.PATH, metavar="DIR", help="Save each object, in a folder per class.")
@click.option("--coco", type=options.PATH, metavar="FILE", help="Write COCO results; needs --coco-ids.")
@click.option("--coco-ids", type=options.PATH, metavar="FILE", help="The COCO file that lists the images.")
@click.option("--voc", type=options.PATH, metavar="DIR", help="Write Pascal VOC labels.")
@click.option("--yolo", type=options.PATH, metavar="DIR", help="Write YOLO labels.")
@click.option(
    "--threshold", type=float, metavar="T", help="The lowest score to report; by default, the model's own."
)
@options.classes
@click.option("--every", type=int, default=1, metavar="N", help="Use every Nth frame of a video.")
@click.option("--track", is_flag=True, help="Follow objects from frame to frame, and count each once.")
@click.option("--tile", is_flag=True, help="Search large images in overlapping tiles.")
@click.option("--tile-size", type=int, metavar="PIXELS", help="By default, the training images' short side.")
@click.option(
    "--shard", default="0/1", metavar="I/N", help="Take only every Nth file, from the Ith, counting from 0."
)
@options.prediction_options
@options.as_json
def predict(
    model: str,
    inputs: tuple[str, ...],
    tile: bool,
    tile_size: int | None,
    shard: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Classify images and videos, or find the objects in them."""
    from gridsight.api.load import load
    from gridsight.data.inputs import find_inputs, has_frames, shard_of
    from gridsight.inference.summary import Totals

    where: Any = {name: path for name in _DESTINATIONS if (path := settings.pop(name))}
    found, part = find_inputs(inputs), _parse_shard(shard)
    if settings["every"] != 1 and not any(map(has_frames, found)):
        raise GridsightError(
            "--every skips a video's frames, and no input is a video; for files, use --shard"
        )
    if where:
        from gridsight import writers  # They bring the readers, which one photo has no time for.
    for name in where.keys() & {"draw", "crops"}:
        found = writers.without_earlier_pictures(list(found), where[name])
    loaded = load(model, **{name: settings.pop(name) for name in _LOADING})
    results = loaded.stream(
        shard_of(found, part),
        tile=tile if tile_size is None else tile_size,
        **settings,
    )
    totals, console = Totals(), _Console(as_json, must_finish=bool(where))
    # As an exception, so that a camera's files are finished and no scratch file is left.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with writers.open_writers(loaded.card, found, where, part) if where else nullcontext() as write:
            for result in results:
                if write:
                    write(result)
                totals.add(result)
                console.show(result)
    except KeyboardInterrupt, SystemExit:  # The usual end of a live source.
        console.summarise(totals, settings["track"])
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
    console.summarise(totals, settings["track"])
    if console.error:
        raise console.error
    if totals.failures:
        sys.exit(1 if totals.images or totals.frames else 2)


def _parse_shard(text: str) -> slice:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise GridsightError(f"--shard {text}: write I/N with I from 0 to N - 1, as in 0/4")
    return slice(int(match[1]), None, int(match[2]))


class _Console:
    """Prints results. With `must_finish`, there are files to write, so a closed pipe does not end the run."""

    def __init__(self, as_json: bool, must_finish: bool) -> None:
        self._as_json, self._must_finish = as_json, must_finish
        self.error: OSError | None = None

    def show(self, result: "Result") -> None:
        from gridsight.core.results import Failure

        if self._as_json:
            self._print(json.dumps({"image": result.name, **result.to_json()}), sys.stdout)
        if isinstance(result, Failure):
            self._print(f"error: {printable(result.error)}", sys.stderr)
        elif not self._as_json:
            moment = "" if result.frame is None else f" frame {result.frame} ({result.time:.2f} s)"
            self._print(printable(f"{result.name}{moment}: {describe(result)}"), sys.stdout)

    def summarise(self, totals: "Totals", tracked: bool) -> None:
        """On stderr, so that stdout keeps a line for each image and nothing else."""
        if totals.images + totals.frames > 1:
            seen = _counted({"image": totals.images, "frame": totals.frames}, plural="s")
            what = "Tracked" if tracked else "Total"
            self._print(printable(f"{what} in {seen}: {_counted(totals.counts) or 'nothing'}"), sys.stderr)

    def _print(self, line: str, stream: TextIO) -> None:
        try:
            print(line, file=stream, flush=True)  # At once, for a program that reacts to a camera.
        except OSError as error:
            if not self._must_finish:
                raise
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports a closed pipe as the second.
                self.error = error
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


def _counted(counts: Mapping[str, int], plural: str = "") -> str:
    return ", ".join(f"{count} {name}{plural * (count > 1)}" for name, count in counts.items() if count)


def describe(prediction: "Prediction") -> str:
    """One line: a classifier's best classes, or how many of each object a detector found."""
    from gridsight.core.results import Detections

    if isinstance(prediction, Detections):
        return _counted(dict(Counter(prediction.labels.tolist()).most_common())) or "nothing"
    best = prediction[prediction.shown]
    scored = zip(best.labels, best.scores, strict=True)
    return ", ".join(f"{label} {score:.2f}" for label, score in scored) or "nothing"
