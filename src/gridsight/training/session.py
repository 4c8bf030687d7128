"""One training run, from data and a recipe to the best model on disk."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.errors import GridsightError, NotFinite
from gridsight.core.progress import Progress
from gridsight.data import TrainingData
from gridsight.training.allocator import keeping_freed_memory
from gridsight.training.loop import fit
from gridsight.training.optimising import Updater
from gridsight.training.pace import ClockPace, Pace, StepPace
from gridsight.training.recipes import Recipe
from gridsight.training.setup import make_task
from gridsight.training.start import Start
from gridsight.training.validation import Validator

log = logging.getLogger("gridsight")

_MOST_VALIDATIONS = 5
# Shares of a time budget: what validation is planned to take in all, and the most that one may take.
_VALIDATION_SHARE, _LARGEST_VALIDATION_SHARE = 0.06, 0.25


class Session:
    def __init__(
        self, data: TrainingData, start: Start, recipe: Recipe, hardware: Hardware, seed: int
    ) -> None:
        self._data, self._recipe, self._hardware, self._seed = data, recipe, hardware, seed
        self.task = make_task(data, start, recipe, seed)
        with self._seeded():
            self.graph = Graph(start.network_for(self.task.card), self.task.card)

    def run(self, model_path: Path, deadline: float | None, progress: Progress) -> Validator:
        """Train for the recipe's epochs, or until `deadline` on `time.monotonic`'s clock."""
        graph = self._hardware.place(self.graph)
        validator = Validator(graph, self.task, self._data, self._hardware, model_path)
        updater = Updater(graph.network, self._recipe)
        try:
            with self._seeded(), keeping_freed_memory():
                pace = self._pace(deadline, validator)
                fit(graph, self.task, updater, pace, self._hardware, validator, progress)
        except NotFinite as error:
            advice = "lower optimiser.rate with --set"
            if validator.best is None:
                raise GridsightError(f"{model_path}: not written, because {error}; {advice}") from error
            log.warning("Stopped early, because %s. The best model so far is kept; %s", error, advice)
        return validator

    def _pace(self, deadline: float | None, validator: Validator) -> Pace:
        if deadline is None:
            epochs = self._recipe.epochs
            return StepPace(epochs * self.task.steps_per_epoch, min(epochs, _MOST_VALIDATIONS))
        budget = deadline - time.monotonic()
        seconds = validator.fit_within(budget * _LARGEST_VALIDATION_SHARE)
        if budget < 2 * seconds:
            log.warning("Setting up left almost no time to train; allow more minutes")
        validations = min(max(int(budget * _VALIDATION_SHARE / seconds), 1), _MOST_VALIDATIONS)
        return ClockPace(deadline, validations, seconds)

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Seed torch's generators for the block, and give the caller's own back after it."""
        device = self._hardware.device
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(self._seed)
            yield
