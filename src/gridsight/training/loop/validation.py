"""Scoring the network as it trains. Each rank answers for its own images, and every image counts once."""

import logging
import time

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.torch_engine import TorchEngine
from gridsight.core.errors import NotFinite
from gridsight.core.results import Prediction
from gridsight.data import TrainingData
from gridsight.data.sampling import sample_of
from gridsight.inference.evaluation import EvaluationOutputs, predict_split, score
from gridsight.inference.model import Model
from gridsight.training.team import Team

log = logging.getLogger("gridsight")

_TRIAL_IMAGES = 24


class Validator:
    def __init__(self, graph: Graph, data: TrainingData, hardware: Hardware, team: Team) -> None:
        self._dataset, self._split, self._team = data.dataset, data.val, team
        self._model = Model(graph.card, TorchEngine(graph, hardware))

    def __call__(self) -> EvaluationOutputs:
        """For the graph's weights at this moment, which the caller has put in evaluation mode."""
        split, ranks, card = self._split, self._team.size, self._model.card
        shares = self._team.gather(self._answers(range(self._team.rank, len(split), ranks)))
        if failure := next((share for share in shares if isinstance(share, NotFinite)), None):
            raise failure
        lists = [share for share in shares if isinstance(share, list)]
        predictions = [lists[index % ranks][index // ranks] for index in range(len(split))]
        return EvaluationOutputs(
            card, self._dataset, split, predictions, score(card, self._dataset, split, "val", predictions)
        )

    def seconds_per_image(self) -> float:
        """For the whole team, judged from a few."""
        trial = [self._split.paths[index % len(self._split)] for index in range(_TRIAL_IMAGES)]
        self._model.predict(trial[: _TRIAL_IMAGES // 3])  # The first run of each shape chooses kernels.
        started = time.monotonic()
        self._model.predict(trial)
        (slowest,) = self._team.highest(time.monotonic() - started)
        return slowest / _TRIAL_IMAGES / self._team.size

    def use_only(self, images: int) -> None:
        total, self._split = len(self._split), sample_of(self._split, images, seed=0)
        if (used := len(self._split)) < total:
            log.warning("Validating on %d of %d images to stay in time; `eval` scores them all", used, total)

    def _answers(self, indices: range) -> list[Prediction] | NotFinite:
        """A failure is handed on, not raised, so that all ranks stop together."""
        try:
            return list(predict_split(self._model, self._split.subset(indices)))
        except NotFinite as error:
            return error
