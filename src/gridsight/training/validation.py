"""Scoring the network as it trains, and keeping the best one on disk."""

import logging
import time
from pathlib import Path

from msgspec.structs import replace

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.torch_engine import TorchEngine
from gridsight.artifacts.weights import save_model
from gridsight.data import TrainingData
from gridsight.data.sampling import sample_of
from gridsight.inference.evaluation import Evaluation, evaluate_split
from gridsight.inference.model import Model
from gridsight.training.task import Task

log = logging.getLogger("gridsight")

_TRIAL_IMAGES = 24
_FEWEST_IMAGES = 50
_SCORING_AND_SAVING_SECONDS = 0.5


class Validator:
    def __init__(self, graph: Graph, task: Task, data: TrainingData, hardware: Hardware, path: Path) -> None:
        self.best: Evaluation | None = None
        self.history: list[dict[str, float]] = []
        self._graph, self._task, self._path = graph, task, path
        self._dataset, self._split = data.dataset, data.val
        self._model = Model(task.card, TorchEngine(graph, hardware))

    def __call__(self, steps: int) -> str:
        """Score the weights of this moment, and save them if none have done better."""
        self._graph.eval()
        evaluation = evaluate_split(self._model, self._dataset, self._split, "val")
        self.history.append({"steps": steps, **evaluation.metrics})
        headline = self._task.headline
        # A tie goes to the later weights, which have seen more.
        if self.best is None or evaluation.metrics[headline] >= self.best.metrics[headline]:
            self.best = evaluation
            card = self._task.calibrated(evaluation)
            provenance = replace(card.provenance, steps=steps, validation=evaluation.metrics)
            self._graph.card = replace(card, provenance=provenance)
            save_model(self._graph, self._path)
        return f"val {headline} {evaluation.metrics[headline]:.3f}"

    def fit_within(self, seconds: float) -> float:
        """Time a few images, and use a sample of the split if all would take longer. Returns the estimate."""
        images = len(self._split)
        trial = [self._split[index % images].path for index in range(_TRIAL_IMAGES)]
        self._model.predict(trial[: _TRIAL_IMAGES // 3])  # The first run of each shape chooses kernels.
        started = time.monotonic()
        self._model.predict(trial)
        each = (time.monotonic() - started) / _TRIAL_IMAGES
        affordable = max(_FEWEST_IMAGES, int(seconds / each))
        if affordable < images:
            log.warning(
                "Validating on %d of %d images to stay in time; `eval` scores them all", affordable, images
            )
            self._split = sample_of(self._split, affordable, seed=0)
        return len(self._split) * each + _SCORING_AND_SAVING_SECONDS
