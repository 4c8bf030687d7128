"""The report of `evaluate`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridsight.artifacts.model_file import StoredModel
from gridsight.core.files import output_path
from gridsight.data.background import is_background
from gridsight.data.sampling import sample_of
from gridsight.data.scoring import ScoringData
from gridsight.inference.evaluation import EvaluationOutputs, in_models_classes
from gridsight.inference.model import Model
from gridsight.report.analysis import analyse
from gridsight.report.history import TrainingHistory
from gridsight.report.label_errors import LabelError, probe_labels, probed_label_errors
from gridsight.report.page import REPORT, write_page
from gridsight.report.tables import LABEL_ERRORS, label_errors_path, write_label_errors
from gridsight.training.run_folder import run_of

_MOST_PROBED = 20_000


def check_report_path(path: Path) -> None:
    REPORT.check(output_path(path, ".html", "a report"))
    LABEL_ERRORS.check(label_errors_path(path))


def describe_testing(views: str, scales: Sequence[int], networks: Sequence[str]) -> str:
    """Whatever differs from one network shown each image once, at its own size."""
    parts = [
        views != "center" and f"{views} views",
        scales and f"short sides of {', '.join(map(str, scales))} pixels",
        networks[1:] and f"averaged with {', '.join(networks[1:])}",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def probe_seen_images(model: Model, chosen: ScoringData) -> list[LabelError]:
    """A classifier repeats the labels that it has learned, so a probe on its embeddings judges those."""
    rows = np.flatnonzero(chosen.seen & ~is_background(chosen.split))
    if model.card.task == "detection" or not len(rows):
        return []
    split = in_models_classes(
        model.card, chosen.dataset, sample_of(chosen.split.subset(rows), _MOST_PROBED, 0)
    )
    doubts = probe_labels(model.card, split, np.arange(len(split)), model.features(split.paths))
    return probed_label_errors(split, doubts)


def write_report(
    path: Path, outputs: EvaluationOutputs, stored: StoredModel | None, testing: str, probed: list[LabelError]
) -> None:
    """A model that still lies in its run folder gets its curves and its recipe."""
    run = run_of(stored) if stored else None
    history = TrainingHistory(run.recipe, run.history, run.losses) if run else None
    analysis = analyse(outputs, probed)
    write_page(path, outputs, analysis, history, testing)
    write_label_errors(path, outputs, analysis)
