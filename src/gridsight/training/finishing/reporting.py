"""The report that ends a run."""

import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from PIL import Image

from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.report.analysis import analyse
from gridsight.report.history import TrainingHistory
from gridsight.report.page import write_page
from gridsight.report.pictures import Mark, Picture, whole
from gridsight.report.tables import write_tables
from gridsight.training.feeding.order import Part
from gridsight.training.feeding.tinting import tinted
from gridsight.training.storage.records import RunState
from gridsight.training.storage.run_folder import REPORT_FILE
from gridsight.training.task import Task

log = logging.getLogger("gridsight")

_EXAMPLES = 12
_SECONDS, _SECONDS_PER_IMAGE, _SECONDS_PER_SCENE, _SECONDS_PER_SIGMOID = 0.7, 2e-4, 6e-3, 4e-6


def estimated_seconds(card: Card, images: int) -> float:
    each = _SECONDS_PER_SCENE if card.detector else _SECONDS_PER_IMAGE
    return _SECONDS + images * (each + _SECONDS_PER_SIGMOID * len(card.classes) * card.multi_label)


def write_report(folder: Path, answer: Callable[[], EvaluationOutputs], state: RunState, task: Task) -> None:
    """The model is safe by now, so a report that cannot be made costs only a warning."""
    try:
        examples = list(itertools.islice(_examples(task, state.recipe.batch_size), _EXAMPLES))
        history = TrainingHistory(state.recipe, state.standing.history, state.standing.losses, examples)
        analysis = analyse(outputs := answer())
        write_tables(folder, outputs, analysis, history)
        write_page(folder / REPORT_FILE, outputs, analysis, history)
    except GridsightError as error:
        log.warning("The model is saved, but its report is not: %s", error)


def _examples(task: Task, batch_size: int) -> Iterator[tuple[Picture, str]]:
    names = task.card.names
    for step in itertools.count():
        # A small part of each batch: a detector's crops all have one size within a step.
        plain, *targets = task.batch(step, part := Part(0, max(1, batch_size // 2)))
        shown = tinted(plain, task.tints.draw(step, part, len(plain))).round().byte()
        for pixels, labels, boxes in task.unpack((shown, *targets)):
            words = [names[label] for label in labels]
            marks = [Mark(box, True, word) for box, word in zip(boxes, words, strict=False)]
            yield whole(Image.fromarray(pixels), marks), ", ".join(dict.fromkeys(words)) or "nothing"
