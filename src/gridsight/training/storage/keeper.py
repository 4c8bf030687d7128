"""Saving as a run goes: the checkpoint that it can resume from, and the model that it keeps."""

import math
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gridsight.artifacts.model_file import MODEL_FILE
from gridsight.artifacts.weights import load_tensors, save_model, save_tensors
from gridsight.core.errors import GridsightError
from gridsight.inference.evaluation import EvaluationOutputs, calibrated
from gridsight.training.loop.stepper import Stepper
from gridsight.training.storage.records import RunState
from gridsight.training.storage.run_folder import CHECKPOINT_FILE, CHECKPOINT_KEY
from gridsight.training.team import Team

_SECONDS_BETWEEN_CHECKPOINTS = 60
_WORK_PER_CHECKPOINT = 50
"""Between validations, checkpoints are spaced so that writing them takes at most a fiftieth of the time."""


class Keeper:
    def __init__(self, folder: Path, state: RunState, stepper: Stepper, team: Team, end: float) -> None:
        """`end` is when the whole command must be over, on `time.monotonic`'s clock."""
        self.standing = state.standing
        self.outputs: EvaluationOutputs | None = None
        """The kept model's, unless it was validated before the run was resumed."""
        self.folder, self._state, self._stepper, self._team, self._end = folder, state, stepper, team, end
        self._written_at, self._writing_seconds = time.monotonic(), 0.0

    def restore(self) -> None:
        """Only the leader reads the checkpoint, so machines need no common disk."""
        path = self.folder / CHECKPOINT_FILE
        tensors = self._team.from_leader(lambda: load_tensors(path))
        try:
            self._stepper.restore(tensors)
        except (RuntimeError, LookupError, ValueError) as error:
            raise GridsightError(f"{path}: its tensors are not this run's") from error
        self._save_model_if_kept()

    def validated(self, outputs: EvaluationOutputs) -> None:
        standing, headline, evaluation = self.standing, self._stepper.task.headline, outputs.evaluation
        standing.history.append({"steps": standing.steps, **evaluation.metrics})
        # A tie goes to the later weights, which have seen more.
        best = standing.kept is None or evaluation.metrics[headline] >= standing.kept.metrics[headline]
        if best or self._stepper.recipe.keep == "last":
            standing.kept, standing.kept_steps, self.outputs = evaluation, standing.steps, outputs
        # In this order, the model on disk is never ahead of the checkpoint, and `restore` can catch it up.
        self.checkpoint()
        self._save_model_if_kept()

    def checkpoint_if_due(self) -> None:
        waited = time.monotonic() - self._written_at
        epoch_ended = self.standing.steps % self._stepper.task.steps_per_epoch == 0
        due = epoch_ended or waited >= _SECONDS_BETWEEN_CHECKPOINTS
        if due and waited >= _WORK_PER_CHECKPOINT * self._writing_seconds:
            self.checkpoint()

    def checkpoint(self) -> None:
        if not self._team.leads or not self.standing.steps or not self._stepper.is_finite():
            return
        started = time.monotonic()
        self.standing.seconds_left = self._end - started if math.isfinite(self._end) else None
        state = self._stepper.state(with_optimiser=self.standing.done < 1)
        header = {CHECKPOINT_KEY: msgspec.json.encode(self._state).decode()}
        save_tensors(state, header, self.folder / CHECKPOINT_FILE)
        self._written_at = time.monotonic()
        self._writing_seconds = self._written_at - started

    def _save_model_if_kept(self) -> None:
        kept, steps, graph = self.standing.kept, self.standing.steps, self._stepper.graph
        if self._team.leads and kept and self.standing.kept_steps == steps:
            card = calibrated(self._stepper.task.card, kept)
            graph.card = replace(card, provenance=replace(card.provenance, steps=steps))
            save_model(graph, self.folder / MODEL_FILE)
