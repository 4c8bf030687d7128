"""The HTML file: what goes on it, within limits that keep it small whatever the data's size."""

from collections import Counter
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np

from gridsight.core.card import Card
from gridsight.core.files import Output
from gridsight.core.text import printable
from gridsight.core.threads import map_ahead
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.metrics.scores import LOWER_IS_BETTER, NO_CLASS, TITLES
from gridsight.report import charts
from gridsight.report.analysis import Analysis
from gridsight.report.history import TrainingHistory
from gridsight.report.mistakes import LABEL_ERRORS, worst_mistakes
from gridsight.report.outcomes import Outcome, class_names
from gridsight.report.pictures import Mark, Picture, around, image_namer
from gridsight.report.tables import label_errors_path

_MOST_CONFUSED, _MOST_CURVES, _MOST_ROWS = 20, 24, 2000
_PROTOCOLS = {
    "top1": "the best class is the label",
    "top5": "the label is among the best five",
    "balanced": "the mean of the classes' top-1",
    "calibration_error": "the mean gap between the best class's score and its accuracy",
    "map": "mean over classes, not interpolated",
    "auc": "area under the ROC curve, mean over classes",
    "ap": "mean over IoU 0.50 to 0.95",
    "ap50": "COCO, at IoU 0.50",
    "ap75": "COCO, at IoU 0.75",
    "voc07": "11 points, IoU above 0.5",
    "voc": "all points, IoU above 0.5",
    "false_alarms": "the share of background images with anything reported",
}


def _is_report(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(100).startswith("<!doctype html>\n<!-- a gridsight report -->")


REPORT = Output("a gridsight report", _is_report)


def write_page(
    path: Path,
    outputs: EvaluationOutputs,
    analysis: Analysis,
    history: TrainingHistory | None,
    testing: str = "",
) -> None:
    """`testing` names any views, scales or ensemble that the scores were measured with."""
    card, evaluation = outputs.card, outputs.evaluation
    names = class_names(card)
    first, unit = next(iter(evaluation.metrics)), "boxes" if card.task == "detection" else "images"
    classes = [(label, *row) for label, row in enumerate(evaluation.per_class.items()) if row[1][unit]]
    classes.sort(key=lambda row: row[2][first] or 0)
    mistakes = worst_mistakes(outputs.split.paths, analysis.outcomes, analysis.label_errors)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["printable"] = printable
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        card=card,
        dataset=outputs.dataset.name or "the data",
        evaluation=evaluation,
        testing=testing,
        titles=TITLES,
        protocols=_PROTOCOLS,
        intervals=analysis.intervals,
        unit=unit,
        class_count=len(classes),
        classes=classes[:_MOST_ROWS],
        names=names,
        has_empty_images=not np.diff(outputs.split.offsets).all(),
        label_errors=(LABEL_ERRORS, label_errors_path(path).name),
        confusion=analysis.confusion,
        confused=_most_confused(analysis.confusion) + [NO_CLASS] * bool(card.thresholds),
        curves=_curves([label for label, *_ in classes[:_MOST_CURVES]], card, analysis),
        mistakes=[(kind, _illustrated(kind.worst, outputs)) for kind in mistakes],
        progress=_progress(history, evaluation.shown_metrics) if history else [],
        examples=history.examples if history else [],
        settings=dict(_flattened(_settings(card, history))),
    )
    with REPORT.writing(path) as scratch:
        scratch.write_text(page, "utf-8", errors="replace")


def _most_confused(confusion: Counter[tuple[int, int]]) -> list[int]:
    """The classes of the matrix: all that occur if they fit, or else those of the commonest mistakes."""
    pairs = sorted(confusion, key=lambda pair: (pair[0] == pair[1], -confusion[pair]))
    labels = dict.fromkeys(label for pair in pairs for label in pair if label != NO_CLASS)
    return sorted(list(labels)[:_MOST_CONFUSED])


def _curves(labels: list[int], card: Card, analysis: Analysis) -> list[charts.Chart]:
    predicted = Counter(one.predicted for one in analysis.outcomes)
    drawn = []
    for label in labels:
        curve, right = analysis.curves[label], analysis.confusion[label, label]
        if card.thresholds:
            dot, note = curve.above(card.thresholds[label]), f"threshold {card.thresholds[label]:.2f}"
        else:
            dot, note = (
                (right / curve.objects, right / predicted[label] if predicted[label] else 1),
                "as best class",
            )
        drawn.append(charts.precision_and_recall(card.classes[label].name, curve, dot, note))
    return drawn


def _illustrated(
    mistakes: list[tuple[Path, Outcome]], outputs: EvaluationOutputs
) -> list[tuple[Outcome, Picture, str]]:
    name = image_namer(outputs.dataset)

    def illustrate(mistake: tuple[Path, Outcome]) -> tuple[Outcome, Picture, str]:
        path, one = mistake
        boxes = ((one.label_box, True), (one.predicted_box, False))
        marks = [Mark(box, is_label) for box, is_label in boxes if box is not None]
        return one, around(path, marks, outputs.card.resize), name(path)

    return list(map_ahead(illustrate, mistakes))


def _progress(history: TrainingHistory, shown: Mapping[str, float]) -> list[charts.Chart]:
    known = shown.keys() - {"voc07", "voc", *LOWER_IS_BETTER}
    names = [name for name in history.validations[0] if name in known]
    scores = {
        TITLES[name]: [(entry["steps"], entry[name]) for entry in history.validations] for name in names
    }
    loss = [charts.over_steps("Training loss", {"loss": history.losses}, None)] if history.losses else []
    return [*loss, charts.over_steps("Validation", scores, 1)]


def _settings(card: Card, history: TrainingHistory | None) -> dict[str, Any]:
    model = {
        key: value
        for key, value in msgspec.to_builtins(card).items()
        if key not in ("classes", "thresholds", "format") and not (history and key == "detector")
    }
    for key in ("validation", "seen"):  # The page has the scores above, and hashes tell a reader nothing.
        model["provenance"].pop(key, None)
    return {"model": model, **(msgspec.to_builtins(history.recipe) if history else {})}


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value if isinstance(value, str) else msgspec.json.encode(value).decode()
