"""An evaluation as a table for people."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gridsight.core.text import printable
from gridsight.inference.evaluation import Evaluation

_MOST_ROWS = 30
_TITLES = {
    "top1": "top-1",
    "top5": "top-5",
    "map": "AP",
    "auc": "AUC",
    "ap": "COCO AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "voc07": "VOC07",
    "voc": "VOC",
}


def print_scores(evaluation: Evaluation) -> None:
    """A row per class or, where there are many, for the weakest; then the overall scores."""
    metrics = dict(evaluation.metrics)
    balanced = metrics.pop("balanced", None)
    unit = "boxes" if evaluation.task == "detection" else "images"
    rows = list(evaluation.per_class.items())
    table = Table(box=box.SIMPLE, show_footer=True, show_edge=False)
    many = len(rows) > _MOST_ROWS
    table.add_column("weakest classes" if many else "class", "all", overflow="fold")
    table.add_column(unit, f"{sum(scores[unit] or 0 for _, scores in rows):,}", justify="right")
    for name, value in metrics.items():
        table.add_column(_TITLES[name], f"{value:.3f}", justify="right")
    if many:
        first = next(iter(metrics))
        rows = sorted((row for row in rows if row[1][unit]), key=lambda row: row[1][first] or 0)[:10]
    for label, scores in rows:
        values = ("n/a" if scores[name] is None else f"{scores[name]:.3f}" for name in metrics)
        table.add_row(Text(printable(label)), f"{scores[unit]:,}", *values)
    print(f"Split {evaluation.split}, {evaluation.images:,} images")
    Console(highlight=False).print(table)
    if balanced is not None:
        print(f"Balanced accuracy, the mean of the classes' top-1: {balanced:.3f}")
