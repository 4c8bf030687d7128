"""A report's numbers as JSON and CSV, in full."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from gridsight.core.files import replacing
from gridsight.core.text import spreadsheet_text
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.report.analysis import Analysis
from gridsight.report.history import TrainingHistory
from gridsight.report.outcomes import class_names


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
            {"true": names[true], "predicted": names[said], "count": count}
            for (true, said), count in sorted(analysis.confusion.items())
        ],
        "history": [by_step[step] for step in sorted(by_step)],
    }
    with replacing(folder / "report.json") as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(tables)))
    for name, rows in tables.items():
        _write_csv(folder / f"report-{name}.csv", rows)


def _write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    # Without the byte order mark, Excel reads the file in the system's legacy encoding.
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows(
            {key: spreadsheet_text(cell) if isinstance(cell, str) else cell for key, cell in row.items()}
            for row in rows
        )
