"""Scores as tables for people."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gridsight.core.text import printable
from gridsight.inference.evaluation import Evaluation
from gridsight.metrics.scores import TITLES
from gridsight.optimize.outcome import Optimization

_MOST_ROWS = 30
_SENTENCES = {
    "balanced": "Balanced accuracy, the mean of the classes' top-1",
    "calibration_error": "Calibration error, the mean gap between scores and accuracy",
    "false_alarms": "False alarms, the share of {:,} background images with anything reported",
}
"""For the metrics that have no value for each class."""


def print_scores(evaluation: Evaluation) -> None:
    """A row per class or, where there are many, for the weakest; then the overall scores."""
    metrics = {name: value for name, value in evaluation.shown_metrics.items() if name not in _SENTENCES}
    unit = "boxes" if evaluation.task == "detection" else "images"
    rows = list(evaluation.per_class.items())
    table = Table(box=box.SIMPLE, show_footer=True, show_edge=False)
    many = len(rows) > _MOST_ROWS
    table.add_column("weakest classes" if many else "class", "all", overflow="fold")
    table.add_column(unit, f"{sum(scores[unit] or 0 for _, scores in rows):,}", justify="right")
    for name, value in metrics.items():
        table.add_column(TITLES[name], f"{value:.3f}", justify="right")
    if many:
        first = next(iter(metrics))
        rows = sorted((row for row in rows if row[1][unit]), key=lambda row: row[1][first] or 0)[:10]
    for label, scores in rows:
        values = ("n/a" if scores[name] is None else f"{scores[name]:.3f}" for name in metrics)
        table.add_row(Text(printable(label)), f"{scores[unit]:,}", *values)
    print(evaluation.caption)
    Console(highlight=False).print(table)
    for name, sentence in _SENTENCES.items():
        if name in evaluation.metrics:
            print(f"{sentence.format(evaluation.background)}: {evaluation.metrics[name]:.3f}")


def print_comparison(result: Optimization) -> None:
    table = Table("", "images/s", "MB", box=box.SIMPLE, show_edge=False)
    for name in result.before.metrics:
        table.add_column(TITLES[name])
    for column in table.columns[1:]:
        column.justify = "right"
    for title, one in (("before", result.before), ("after", result.after)):
        values = (f"{value:.3f}" for value in one.metrics.values())
        table.add_row(title, f"{one.images_per_second:.0f}", f"{one.megabytes:.1f}", *values)
    Console(highlight=False).print(table)
    ratio = result.after.images_per_second / result.before.images_per_second
    agreement = f"agreement with the original {result.agreement:.3f} on {result.images:,} images"
    print(f"{ratio:.1f} times as fast; {agreement}")
