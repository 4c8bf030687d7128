"""One training run, from data and a recipe to the best model on disk."""

import logging
import math
import time
from pathlib import Path

from msgspec.structs import replace

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.model_file import MODEL_FILE
from gridsight.core.errors import GridsightError, NotFinite, UnreadableImage
from gridsight.core.progress import Progress
from gridsight.data import TrainingData
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.training.loop.allocator import keeping_freed_memory
from gridsight.training.loop.fitting import fit
from gridsight.training.loop.pace import ClockPace, Pace, StepPace
from gridsight.training.loop.stepper import Stepper
from gridsight.training.loop.validation import Validator
from gridsight.training.recipes.settings import Recipe
from gridsight.training.storage.keeper import Keeper
from gridsight.training.storage.records import RunState, Standing
from gridsight.training.storage.run_folder import CHECKPOINT_FILE
from gridsight.training.task import Task
from gridsight.training.team import Team

log = logging.getLogger("gridsight")

# Shares of a time budget: what validation is planned to take in all, and the most that one may take.
_VALIDATION_SHARE, _LARGEST_VALIDATION_SHARE = 0.06, 0.25
_PREPARING_SHARE = 0.3
_FEWEST_VALIDATION_IMAGES = 50
_SCORING_SECONDS = 0.5
_SAVED_BYTES_PER_SECOND = 150e6
"""Of weights, each of which goes into a checkpoint and a model."""


class Session:
    def __init__(
        self,
        data: TrainingData,
        state: RunState,
        task: Task,
        graph: Graph,
        hardware: Hardware,
        team: Team,
        seed: int,
    ) -> None:
        """`state` has the card and the recipe, and says where to begin. The run keeps it up to date."""
        self._data, self._state, self._hardware, self._team, self._seed = data, state, hardware, team, seed
        self._task, self._graph = task, graph

    @property
    def _recipe(self) -> Recipe:
        return self._state.recipe

    def run(self, folder: Path, end: float, reserve: float, progress: Progress) -> EvaluationOutputs | None:
        """Train for the recipe's epochs, or until `reserve` seconds before `end` on the monotonic clock.

        Returns the kept model's answers on `val`, if this process has them.
        """
        hardware, team, state, standing = self._hardware, self._team, self._state, self._state.standing
        with (
            hardware.own_generators(),
            keeping_freed_memory(),
            hardware.explaining_memory(lambda: self._saving_memory(folder)),
        ):
            if not standing.steps:
                self._prepare(end - reserve)
            stepper = Stepper(self._graph, self._task, self._recipe, hardware, team, self._seed)
            validator = Validator(self._graph, self._data, hardware, team)
            keeper = Keeper(folder, state, stepper, team, end)
            if standing.steps:
                keeper.restore()
            try:
                fit(
                    stepper, validator, keeper, self._pace(end - reserve, validator, standing), team, progress
                )
            except UnreadableImage as error:
                keeper.checkpoint()
                advice = f"put it back, and run again{self._resuming(folder)}"
                raise UnreadableImage(f"{error}; {advice}") from error
            except NotFinite as error:
                advice = "lower optimiser.rate with --set"
                if standing.kept is None:
                    if team.leads:  # It could only lead to the same place again.
                        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
                    raise GridsightError(
                        f"{folder / MODEL_FILE}: not written, because {error}; {advice}"
                    ) from error
                standing.diverged = True
                log.warning("Stopped early, because %s. The best model so far is kept; %s", error, advice)
            return keeper.outputs

    def _prepare(self, deadline: float) -> None:
        """The other ranks are given the leader's weights later."""
        until = (now := time.monotonic()) + _PREPARING_SHARE * (deadline - now)
        if not self._team.from_leader(lambda: self._task.prepare(self._graph, self._hardware, until)):
            # Time spent on the last stage alone would be lost.
            self._state.recipe = replace(self._recipe, unfreezing=0.0)

    def _pace(self, deadline: float, validator: Validator, standing: Standing) -> Pace:
        """Also plans the validations, unless the run is resumed and has its plan."""
        recipe, images = self._recipe, len(self._data.val)
        if deadline == math.inf:
            standing.validations = min(recipe.epochs, recipe.validations)
            return StepPace(recipe.epochs * self._task.steps_per_epoch)
        (budget,) = self._team.highest(deadline - time.monotonic())
        each = validator.seconds_per_image()
        affordable = max(_FEWEST_VALIDATION_IMAGES, int(budget * _LARGEST_VALIDATION_SHARE / each))
        standing.validation_images = standing.validation_images or min(images, affordable)
        validator.use_only(standing.validation_images)
        saving = sum(weights.nbytes for weights in self._graph.parameters()) / _SAVED_BYTES_PER_SECOND
        seconds = standing.validation_images * each + _SCORING_SECONDS + saving
        if budget < 2 * seconds and not standing.steps:
            log.warning("Setting up left almost no time to train; allow more minutes")
        planned = min(max(int(budget * _VALIDATION_SHARE / seconds), 1), recipe.validations)
        standing.validations = standing.validations or planned
        # If the model from before a resumption stays the best, the leader scores it again for the report.
        again = self._team.size * seconds if standing.kept else 0
        return ClockPace(deadline - again, seconds, standing)

    def _resuming(self, folder: Path) -> str:
        """Before the first step there is nothing to resume, and `--resume` might find another run."""
        return f" with --out {folder} --resume" if self._state.standing.steps else ""

    def _saving_memory(self, folder: Path) -> str:
        if half := min(self._recipe.pass_size, math.ceil(self._recipe.batch_size / self._team.size)) // 2:
            return f"add --set pass_size={half} and run again{self._resuming(folder)}"
        return "choose a smaller --size or --model"
