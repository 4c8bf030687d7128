"""The JSON that a run folder holds beside its tensors."""

from typing import Any

import msgspec

from gridsight.core.card import FORMAT_VERSION, Card
from gridsight.core.errors import GridsightError
from gridsight.inference.evaluation import Evaluation


class Standing(msgspec.Struct, kw_only=True):
    """How far a run has come."""

    steps: int = 0
    done: float = 0
    """As a fraction of the run."""
    history: list[dict[str, int | float]] = []
    """The step and the metrics of each validation."""
    losses: list[tuple[int, float]] = []
    """A step, and the mean loss since the one before."""
    kept: Evaluation | None = None
    """The scores of the model that is saved."""
    kept_steps: int = 0
    validations: int = 0
    """How many are planned; 0 until that is settled."""
    validation_images: int = 0
    seconds_left: float | None = None
    diverged: bool = False

    def scores(self, metric: str) -> list[float]:
        return [entry[metric] for entry in self.history]

    @property
    def just_validated(self) -> bool:
        return bool(self.history) and self.history[-1]["steps"] == self.steps


class _Record(msgspec.Struct, kw_only=True):
    format: int = FORMAT_VERSION
    identity: dict[str, Any]
    """The data's fingerprint, and all that the user asked for that decides the result."""
    sample_share: float
    """Of the dataset's images, those that a time budget could afford."""
    recipe: Any
    """In full. A run resumes with this, whatever has since become of the built-in recipes."""


class RunState(_Record, kw_only=True):
    """Of a run that has not finished. A checkpoint has it as its header."""

    card: Card
    standing: Standing


class Finished(_Record, kw_only=True):
    """`run.json`."""

    history: list[dict[str, int | float]]
    losses: list[tuple[int, float]]
    validation: Evaluation
    diverged: bool
    """Whether the run was cut short by values that were not finite."""


def refuse_changes(then: dict[str, Any], now: dict[str, Any], complaint: str) -> None:
    changes = [
        f"{key} was {then.get(key, 'not given')}, and is now {now.get(key, 'not given')}"
        for key in {**then, **now}
        if then.get(key) != now.get(key)
    ]
    if changes:
        more = f"; and {len(changes) - 3} more" if len(changes) > 3 else ""
        raise GridsightError(f"{complaint}: {'; '.join(changes[:3])}{more}")
