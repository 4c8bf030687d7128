"""Which mistakes are worth a look, and what kind each is."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gridsight.core.geometry import areas
from gridsight.data.paths import PathColumn
from gridsight.metrics.scores import NO_CLASS
from gridsight.report.label_errors import LabelError
from gridsight.report.outcomes import Outcome

_SHOWN = 12
LABEL_ERRORS = "Likely label errors"


class MistakeGroup(NamedTuple):
    title: str
    meaning: str
    total: int
    worst: list[tuple[Path, Outcome]]


def worst_mistakes(
    paths: PathColumn, outcomes: Sequence[Outcome], label_errors: Sequence[LabelError]
) -> list[MistakeGroup]:
    """Each mistake is of one kind. Kinds with none are left out."""
    likely = [(error.path, error.outcome) for error in label_errors if error.is_likely]
    doubted = {_identity(*pair) for pair in likely}
    mistakes = [(paths[one.image], one) for one in outcomes if one.label != one.predicted]
    mistakes = sorted(
        (pair for pair in mistakes if _identity(*pair) not in doubted), key=_surprise, reverse=True
    )
    kinds = (
        (LABEL_ERRORS, "A prediction that was made without this label clearly disagrees with it.", likely),
        (
            "Wrong classes",
            "Another class than the label's, most confident first.",
            [(path, one) for path, one in mistakes if NO_CLASS not in (one.label, one.predicted)],
        ),
        (
            "False alarms",
            "Reported where nothing is labelled, loosely, or a second time; most confident first.",
            [(path, one) for path, one in mistakes if one.label == NO_CLASS],
        ),
        (
            "Misses",
            "Labelled, but not reported; lowest score first.",
            [(path, one) for path, one in mistakes if one.predicted == NO_CLASS],
        ),
    )
    return [
        MistakeGroup(title, meaning, len(group), group[:_SHOWN]) for title, meaning, group in kinds if group
    ]


def _identity(path: Path, one: Outcome) -> tuple[Path, int, int, bytes | None]:
    return path, one.label, one.predicted, None if one.predicted_box is None else one.predicted_box.tobytes()


def _surprise(mistake: tuple[Path, Outcome]) -> tuple[float, float]:
    """A high score for what was predicted, or a low one for what was missed; and then the larger object."""
    _, one = mistake
    area = 0 if one.label_box is None else float(areas(one.label_box[None])[0])
    return -one.score if one.predicted == NO_CLASS else one.score, area
