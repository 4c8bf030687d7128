"""The report of `evaluate`."""

from collections.abc import Sequence
from pathlib import Path

from gridsight.artifacts.model_file import StoredModel
from gridsight.core.files import output_path
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.report.analysis import analyse
from gridsight.report.history import TrainingHistory
from gridsight.report.page import refuse_to_replace, write_page
from gridsight.training.run_folder import run_of


def check_report_path(path: Path) -> None:
    refuse_to_replace(output_path(path, ".html", "a report"))


def describe_testing(views: str, scales: Sequence[int], networks: Sequence[str]) -> str:
    """Whatever differs from one network shown each image once, at its own size."""
    parts = [
        views != "center" and f"{views} views",
        scales and f"short sides of {', '.join(map(str, scales))} pixels",
        networks[1:] and f"averaged with {', '.join(networks[1:])}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def write_report(path: Path, outputs: EvaluationOutputs, stored: StoredModel | None, testing: str) -> None:
    """A model that still lies in its run folder gets its curves and its recipe."""
    run = run_of(stored) if stored else None
    history = TrainingHistory(run.recipe, run.history, run.losses) if run else None
    write_page(path, outputs, analyse(outputs), history, testing)
