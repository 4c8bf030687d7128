"""What a report can say of how its model was trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gridsight.report.pictures import Picture


@dataclass(frozen=True)
class TrainingHistory:
    recipe: Any
    validations: Sequence[Mapping[str, float]]
    """The step and the metrics of each validation."""
    losses: Sequence[tuple[int, float]]
    examples: Sequence[tuple[Picture, str]] = ()
    """Training images as the network was shown them, with their labels."""
