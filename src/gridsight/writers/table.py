"""Predictions as CSV."""

import csv
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gridsight.core.card import TaskName
from gridsight.core.files import Output
from gridsight.core.results import CORNERS, Classification, Detections, Failure, Record, Result
from gridsight.core.text import spreadsheet_text
from gridsight.writers.targets import Origin, Write, text_file

_ENCODING = "utf-8-sig"
"""Without the byte order mark, Excel reads the file in the system's legacy encoding."""
_DECIMALS = {"time": 3, "score": 6, **dict.fromkeys(CORNERS, 2)}


def _columns(detects: bool, frames: bool, tracks: bool) -> list[str]:
    boxes = [*CORNERS, "width", "height", *["track"] * tracks]
    return ["image", *["frame", "time"] * frames, "label", "score", *boxes * detects, "error"]


_HEADERS = {",".join(_columns(*flags)).encode() for flags in itertools.product((False, True), repeat=3)}


@contextmanager
def csv_writer(
    path: Path, task: TaskName, *, videos: bool = False, shard: Iterable[Origin] | None = None
) -> Iterator[Write]:
    """A row per image with its best class or all its labels, or a row per box. Every image gets a row.

    `videos` says whether some of the inputs have frames. `shard` is the inputs, if they are part of a job.
    """
    own = None if shard is None else {_as_read(_cell("image", str(one))) for one in shard}

    def recognises(existing: Path) -> bool:
        with existing.open("rb") as file:
            if file.readline(1000).removeprefix("".encode(_ENCODING)).rstrip(b"\r\n") not in _HEADERS:
                return False
        with existing.open(encoding=_ENCODING, errors="replace", newline="") as file:
            return own is None or all(row["image"] in own for row in csv.DictReader(file))

    what = "a table with `predict`'s own columns" if own is None else "a table of this shard's images alone"
    with text_file(Output(what, recognises), path, _ENCODING) as file:
        table: csv.DictWriter[str] | None = None
        waiting: list[Record] = []

        def flush(first: Result | None) -> None:
            nonlocal table
            if table is None:
                frames = videos or (first is not None and first.frame is not None)
                tracks = isinstance(first, Detections) and first.tracks is not None
                table = csv.DictWriter(file, _columns(task == "detection", frames, tracks))
                table.writeheader()
            table.writerows(waiting)
            waiting.clear()

        def write(result: Result) -> None:
            waiting.extend(_rows(result))
            if table or not isinstance(result, Failure):  # Only a prediction shows which columns are needed.
                flush(result)

        yield write
        flush(None)


def _rows(result: Result) -> list[Record]:
    records = result.to_records()
    if isinstance(result, Classification) and len(records) > 1:  # Joined as a table of labels has them.
        labels = "|".join(record["label"] for record in records)
        scores = "|".join(_cell("score", record["score"]) for record in records)
        records = [records[0] | {"label": labels, "score": scores}]
    return [{column: _cell(column, value) for column, value in record.items()} for record in records]


def _cell(column: str, value: str | float | None) -> str:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if value is None or math.isnan(value) else f"{value:.{_DECIMALS.get(column, 0)}f}"


def _as_read(cell: str) -> str:
    """A file's name need not be valid text, and is then written with escapes."""
    return cell.encode(errors="backslashreplace").decode()
