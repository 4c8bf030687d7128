"""A report's numbers as JSON and CSV, in full."""

import csv
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from gridsight.core.files import Output, replacing
from gridsight.core.results import CORNERS
from gridsight.core.text import spreadsheet_text
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.report.analysis import Analysis
from gridsight.report.history import TrainingHistory
from gridsight.report.outcomes import Outcome, class_names
from gridsight.report.pictures import image_namer

_LABEL_ERROR_COLUMNS = ("image", "split", "label", "suggested", "score")


def _is_label_errors(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(200).rstrip().split(",")
    return header in ([*_LABEL_ERROR_COLUMNS], [*_LABEL_ERROR_COLUMNS, *CORNERS])


LABEL_ERRORS = Output("a gridsight list of label errors", _is_label_errors)


def write_tables(
    folder: Path, outputs: EvaluationOutputs, analysis: Analysis, history: TrainingHistory
) -> None:
    evaluation, names = outputs.evaluation, class_names(outputs.card)
    by_step: dict[float, dict[str, float]] = {
        step: {"steps": step, "loss": loss} for step, loss in history.losses
    }
    for entry in history.validations:
        by_step.setdefault(entry["steps"], {}).update(entry)
    tables: dict[str, Sequence[Mapping[str, Any]]] = {
        "metrics": [
            {"metric": name, "value": evaluation.metrics[name], "low": low, "high": high}
            for name, (low, high) in analysis.intervals.items()
        ],
        "classes": [{"class": name, **scores} for name, scores in evaluation.per_class.items()],
        "confusion": [
            {"true": names[true], "predicted": names[predicted], "count": count}
            for (true, predicted), count in sorted(analysis.confusion.items())
        ],
        "history": [by_step[step] for step in sorted(by_step)],
    }
    with replacing(folder / "report.json") as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(tables)))
    for name, rows in tables.items():
        with replacing(folder / f"report-{name}.csv") as scratch:
            _write_csv(scratch, list(dict.fromkeys(key for row in rows for key in row)), rows)
    write_label_errors(folder / "report.html", outputs, analysis)


def label_errors_path(report: Path) -> Path:
    return report.with_name(f"{report.stem}-label-errors.csv")


def write_label_errors(report: Path, outputs: EvaluationOutputs, analysis: Analysis) -> None:
    """The whole ranking, beside the `report` page."""
    names, name = class_names(outputs.card), image_namer(outputs.dataset)
    columns = (*_LABEL_ERROR_COLUMNS, *(CORNERS if outputs.card.task == "detection" else ()))

    def row(path: Path, split: str, one: Outcome) -> dict[str, Any]:
        box = [] if one.predicted_box is None else [round(corner, 1) for corner in one.predicted_box.tolist()]
        cells = name(path), split, names[one.label], names[one.predicted], round(one.score, 4), *box
        return dict(zip(columns, cells, strict=True))

    with LABEL_ERRORS.writing(label_errors_path(report)) as scratch:
        _write_csv(scratch, columns, itertools.starmap(row, analysis.label_errors))


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    # Without the byte order mark, Excel reads the file in the system's legacy encoding.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        table = csv.DictWriter(file, columns)
        table.writeheader()
        table.writerows(
            {key: spreadsheet_text(cell) if isinstance(cell, str) else cell for key, cell in row.items()}
            for row in rows
        )
