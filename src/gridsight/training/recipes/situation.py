"""What a built-in recipe may depend on."""

from dataclasses import dataclass

from gridsight.core.architecture import DETECTOR_PREFIX
from gridsight.core.card import Card
from gridsight.data import TrainingData
from gridsight.training.recipes.settings import Recipe


@dataclass(frozen=True)
class Situation:
    data: TrainingData
    architecture: str
    start: Card | None
    """The card of the starting weights; None from scratch."""
    minutes: float | None = None
    open_ended: bool = False
    """Whether the user gave neither minutes nor epochs."""
    on_cpu: bool = True
    asked: Recipe | None = None
    """The recipe with the user's changes, for defaults that follow another setting."""

    @property
    def backbone(self) -> str:
        return self.architecture.removeprefix(DETECTOR_PREFIX)
