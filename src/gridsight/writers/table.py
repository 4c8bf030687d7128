"""Predictions as CSV."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gridsight.core.card import TaskName
from gridsight.core.results import Classification, Failure, Prediction
from gridsight.core.text import spreadsheet_text
from gridsight.writers.targets import Write, image_of, results_file

_COLUMNS = {
    "classification": ("image", "label", "score", "error"),
    "detection": ("image", "label", "score", "xmin", "ymin", "xmax", "ymax", "width", "height", "error"),
}


@contextmanager
def csv_writer(path: Path, task: TaskName) -> Iterator[Write]:
    """A row per image with its best class or all its labels, or a row per box. Every image gets a row."""
    headers = tuple(",".join(columns) for columns in _COLUMNS.values())
    # Without the byte order mark, Excel reads the file in the system's legacy encoding.
    with results_file(path, headers, encoding="utf-8-sig") as file:
        table = csv.DictWriter(file, _COLUMNS[task])
        table.writeheader()

        def write(result: Prediction | Failure) -> None:
            image = spreadsheet_text(str(image_of(result)))
            table.writerows({"image": image, **row} for row in _rows(result))

        yield write


def _rows(result: Prediction | Failure) -> list[dict[str, object]]:
    if isinstance(result, Failure):
        return [{"error": spreadsheet_text(result.error)}]
    if isinstance(result, Classification):
        if not len(result):  # No class reached the threshold.
            return [{}]
        said = slice(None if result.multi_label else 1)
        scores = "|".join(f"{score:.6f}" for score in result.scores[said])
        return [{"label": spreadsheet_text("|".join(result.labels[said])), "score": scores}]
    size: dict[str, object] = {"width": result.width, "height": result.height}
    rows = [
        {"label": spreadsheet_text(label), "score": f"{score:.6f}", **size}
        | {name: f"{corner:.2f}" for name, corner in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)}
        for label, score, box in zip(result.labels.tolist(), result.scores, result.boxes, strict=True)
    ]
    return rows or [size]
