"""Saving as a run goes: the checkpoint that it can resume from, and the best model."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from gridsight.artifacts.model_file import MODEL_FILE, safetensors_metadata
from gridsight.artifacts.tensors import load_tensors, save_tensors
from gridsight.artifacts.weights import save_model
from gridsight.core.card import Card, decode_versioned
from gridsight.core.errors import GridsightError
from gridsight.inference.calibration import calibrated_card
from gridsight.inference.evaluation import Evaluation
from gridsight.metrics.label_errors import Doubt
from gridsight.training.budget import Deadline
from gridsight.training.distributed import ProcessGroup
from gridsight.training.run_folder import CHECKPOINT_FILE, Record, RunRecord, finished_run, require_no_run

if TYPE_CHECKING:
    from gridsight.training.trainer import Trainer

_HEADER_KEY = "gridsight.checkpoint"
_SECONDS_BETWEEN_CHECKPOINTS = 60
_WORK_PER_CHECKPOINT = 50
"""Between validations, checkpoints are spaced so that writing them takes at most a fiftieth of the time."""


class TrainState(
    msgspec.Struct, kw_only=True, rename={"progress": "done", "best": "kept", "best_steps": "kept_steps"}
):
    """How far a run has come."""

    steps: int = 0
    progress: float = 0
    """The fraction of the budget that is spent. The phase and the learning rate follow it."""
    history: list[dict[str, int | float]] = []
    """The step and the metrics of each validation."""
    losses: list[tuple[int, float]] = []
    """A step, and the mean loss since the one before."""
    best: Evaluation | None = None
    """The scores of the model that is saved."""
    best_steps: int = 0
    validations: int = 0
    """How many are planned; 0 until that is settled."""
    validation_images: int = 0
    seconds_left: float | None = None
    diverged: bool = False
    label_doubts: list[Doubt] = []
    """For the report. They are worked out before the first step, while the network has seen no label."""

    @property
    def just_validated(self) -> bool:
        return bool(self.history) and self.history[-1]["steps"] == self.steps


class CheckpointRecord(Record, kw_only=True, rename={"state": "standing"}):
    """Of a run that has not finished. A checkpoint has it as its header."""

    card: Card
    state: TrainState

    def finished(self) -> RunRecord:
        assert self.state.best is not None
        return RunRecord(
            identity=self.identity,
            sample_share=self.sample_share,
            recipe=self.recipe,
            history=self.state.history,
            losses=self.state.losses,
            validation=self.state.best,
            diverged=self.state.diverged,
        )


def earlier_run(folder: Path, *, resume: bool) -> CheckpointRecord | RunRecord | None:
    """What there is to resume in `folder`. Anything else that a run would overwrite is refused."""
    if resume and (record := finished_run(folder)):
        if not (folder / MODEL_FILE).is_file():
            raise GridsightError(
                f"{folder}: has finished, but {MODEL_FILE} is gone; put it back, or choose another --out"
            )
        return record
    if resume and (checkpoint := folder / CHECKPOINT_FILE).is_file():
        header = safetensors_metadata(checkpoint).get(_HEADER_KEY, "")
        return decode_versioned(header, CheckpointRecord, checkpoint, "record of the run")
    require_no_run(folder)
    return None


class Checkpointer:
    """Only the main rank reads and writes, so machines need no common disk."""

    def __init__(
        self, folder: Path, record: CheckpointRecord, group: ProcessGroup, deadline: Deadline
    ) -> None:
        self.folder, self._record, self._group, self._deadline = folder, record, group, deadline
        self._saved_at, self._saving_seconds = time.monotonic(), 0.0

    def restore(self, trainer: "Trainer") -> None:
        path = self.folder / CHECKPOINT_FILE
        tensors = self._group.broadcast(lambda: load_tensors(path))
        try:
            trainer.load_state_dict(tensors)
        except (RuntimeError, LookupError, ValueError) as error:
            raise GridsightError(f"{path}: its tensors are not this run's; choose another --out") from error
        self._save_model_if_best(trainer)

    def save(self, trainer: "Trainer") -> None:
        if not self._group.is_main or not trainer.state.steps or not trainer.is_finite():
            return
        started = time.monotonic()
        trainer.state.seconds_left = self._deadline.seconds_to_carry_over()
        header = {_HEADER_KEY: msgspec.json.encode(self._record).decode()}
        save_tensors(trainer.state_dict(), header, self.folder / CHECKPOINT_FILE)
        self._saved_at = time.monotonic()
        self._saving_seconds = self._saved_at - started

    def save_if_due(self, trainer: "Trainer") -> None:
        waited = time.monotonic() - self._saved_at
        due = (
            trainer.state.steps % trainer.task.steps_per_epoch == 0 or waited >= _SECONDS_BETWEEN_CHECKPOINTS
        )
        if due and waited >= _WORK_PER_CHECKPOINT * self._saving_seconds:
            self.save(trainer)

    def save_with_model(self, trainer: "Trainer") -> None:
        """In this order, the model on disk is never ahead of the checkpoint, and `restore` catches up."""
        self.save(trainer)
        self._save_model_if_best(trainer)

    def _save_model_if_best(self, trainer: "Trainer") -> None:
        state, graph = trainer.state, trainer.graph
        if self._group.is_main and state.best and state.best_steps == state.steps:
            card = calibrated_card(trainer.task.card, state.best)
            graph.card = replace(card, provenance=replace(card.provenance, steps=state.steps))
            save_model(graph, self.folder / MODEL_FILE, temperature=state.best.temperature)
