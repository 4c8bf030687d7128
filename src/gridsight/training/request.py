"""What the user asked `train` for, as plain data that can be handed to another process."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gridsight.core.choices import Precision, require_choice, require_minutes
from gridsight.core.errors import GridsightError
from gridsight.data import TrainingData
from gridsight.training.recipes.choosing import Wishes
from gridsight.training.storage.records import RunState


class Request(msgspec.Struct, frozen=True, kw_only=True):
    data: str
    images: str | None
    model: str | None
    weights: str | None
    recipe: str
    settings: dict[str, Any]
    minutes: float | None
    seed: int
    out: str | None
    resume: bool
    device: str
    precision: Precision
    tensorboard: bool

    def __post_init__(self) -> None:
        require_choice(self.precision, Precision)
        if self.minutes is not None and "epochs" in self.settings:
            raise GridsightError("give minutes or epochs, not both")
        if self.minutes is not None:
            require_minutes(self.minutes)
        if self.tensorboard and not find_spec("tensorboard"):
            raise GridsightError("tensorboard is not installed; pip install 'gridsight[tensorboard]'")
        if not 0 <= self.seed < 2**63:
            raise GridsightError(f"seed {self.seed}: must be from 0 to 2^63 - 1")


class Job(NamedTuple):
    """A request whose folder is taken and whose data is checked."""

    request: Request
    wishes: Wishes
    data: TrainingData
    identity: dict[str, Any]
    folder: Path
    stopped: RunState | None
