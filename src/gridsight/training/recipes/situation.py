"""What a built-in recipe may depend on."""

from dataclasses import dataclass

from gridsight.core.card import Card
from gridsight.core.detector import DETECTOR_PREFIX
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
    can_compile: bool = False
    """Whether the device is a GPU for which `torch.compile` has what it needs."""
    asked: Recipe | None = None
    """The recipe with the user's changes, for defaults that follow another setting."""

    @property
    def backbone(self) -> str:
        return self.architecture.removeprefix(DETECTOR_PREFIX)
