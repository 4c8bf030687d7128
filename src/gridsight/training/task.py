"""What the loop needs from a task. It never asks which one it has."""

from typing import Protocol

from torch import Tensor, nn

from gridsight.core.card import Card
from gridsight.inference.evaluation import Evaluation

Batch = tuple[Tensor, ...]
"""(N, H, W, 3) uint8 pixels, then the task's own targets."""


class Task(Protocol):
    card: Card
    steps_per_epoch: int
    headline: str
    """The validation metric by which the best model is chosen."""

    def batch(self, step: int) -> Batch:
        """Depends on the seed and `step` alone, so any thread may make any batch."""

    def losses(self, network: nn.Module, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        """Named scalars, which the loop adds up, for normalised (N, 3, H, W) images."""

    def calibrated(self, evaluation: Evaluation) -> Card:
        """The card for the weights that gave `evaluation`."""
