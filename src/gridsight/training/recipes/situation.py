"""What a built-in recipe may depend on."""

from dataclasses import dataclass

from gridsight.core.architecture import DETECTOR_PREFIX
from gridsight.core.card import Card
from gridsight.data import TrainingData


@dataclass(frozen=True)
class Situation:
    data: TrainingData
    architecture: str
    start: Card | None
    """The card of the starting weights; None from scratch."""
    size: int | None = None
    """The input size, if the user set one."""

    @property
    def backbone(self) -> str:
        return self.architecture.removeprefix(DETECTOR_PREFIX)
