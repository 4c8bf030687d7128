"""The HTML file: what goes on it, within limits that keep it small whatever the data's size."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from gridsight.core.card import Card
from gridsight.core.text import printable
from gridsight.core.threads import map_ahead
from gridsight.inference.evaluation import EvaluationOutputs, was_trained_on
from gridsight.metrics.scores import TITLES
from gridsight.report import charts
from gridsight.report.analysis import Analysis
from gridsight.report.history import TrainingHistory
from gridsight.report.mistakes import worst_mistakes
from gridsight.report.outcomes import NOTHING, Outcome, class_names
from gridsight.report.pictures import Mark, Picture, around
from gridsight.writers.targets import refuse_other_files, results_file

_SIGNATURES = ("<!doctype html>\n<!-- a gridsight report -->",)
_WHAT = "a gridsight report"
_MOST_CONFUSED, _MOST_CURVES, _MOST_ROWS = 20, 24, 2000
_PROTOCOLS = {
    "top1": "the best class is the label",
    "top5": "the label is among the best five",
    "balanced": "the mean of the classes' top-1",
    "map": "mean over classes, not interpolated",
    "auc": "area under the ROC curve, mean over classes",
    "ap": "mean over IoU 0.50 to 0.95",
    "ap50": "COCO, at IoU 0.50",
    "ap75": "COCO, at IoU 0.75",
    "voc07": "11 points, IoU above 0.5",
    "voc": "all points, IoU above 0.5",
}


def refuse_to_replace(path: Path) -> None:
    refuse_other_files(path, _SIGNATURES, _WHAT)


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
        was_trained_on=was_trained_on(card, outputs.dataset, outputs.evaluation.split),
        confusion=analysis.confusion,
        confused=_most_confused(analysis.confusion) + [NOTHING] * bool(card.thresholds),
        curves=_curves([label for label, *_ in classes[:_MOST_CURVES]], card, analysis),
        mistakes=[(kind, _illustrated(kind.worst, outputs)) for kind in worst_mistakes(analysis.outcomes)],
        progress=_progress(history) if history else [],
        examples=history.examples if history else [],
        settings=dict(_flattened(_settings(card, history))),
    )
    with results_file(path, _SIGNATURES, _WHAT) as file:
        file.write(page)


def _most_confused(confusion: Counter[tuple[int, int]]) -> list[int]:
    """The classes of the matrix: all that occur if they fit, or else those of the commonest mistakes."""
    pairs = sorted(confusion, key=lambda pair: (pair[0] == pair[1], -confusion[pair]))
    labels = dict.fromkeys(label for pair in pairs for label in pair if label != NOTHING)
    return sorted(list(labels)[:_MOST_CONFUSED])


def _curves(labels: list[int], card: Card, analysis: Analysis) -> list[charts.Chart]:
    said = Counter(one.said for one in analysis.outcomes)
    drawn = []
    for label in labels:
        curve, right = analysis.curves[label], analysis.confusion[label, label]
        if card.thresholds:
            dot, note = curve.above(card.thresholds[label]), f"threshold {card.thresholds[label]:.2f}"
        else:
            dot, note = (right / curve.objects, right / said[label] if said[label] else 1), "as best class"
        drawn.append(charts.precision_and_recall(card.classes[label].name, curve, dot, note))
    return drawn


def _illustrated(outcomes: list[Outcome], outputs: EvaluationOutputs) -> list[tuple[Outcome, Picture, str]]:
    source = outputs.dataset.source
    top = os.path.abspath(source if source.is_dir() else source.parent)  # noqa: PTH100  (links stay as named)

    def illustrate(one: Outcome) -> tuple[Outcome, Picture, str]:
        path = Path(os.path.abspath(outputs.split.paths[one.image]))  # noqa: PTH100
        boxes = ((one.true_box, True), (one.said_box, False))
        picture = around(path, [Mark(box, is_label) for box, is_label in boxes if box is not None])
        return one, picture, path.relative_to(top).as_posix() if path.is_relative_to(top) else path.name

    return list(map_ahead(illustrate, outcomes))


def _progress(history: TrainingHistory) -> list[charts.Chart]:
    names = [name for name in history.validations[0] if name != "steps" and not name.startswith("voc")]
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
    model["provenance"].pop("validation", None)  # They are scores, which the page has above.
    return {"model": model, **(msgspec.to_builtins(history.recipe) if history else {})}


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value if isinstance(value, str) else msgspec.json.encode(value).decode()
