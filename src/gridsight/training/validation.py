"""Scoring the network as it trains. Each rank predicts for its own images, and every image counts once."""

import logging

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.torch_engine import TorchEngine
from gridsight.core.errors import NotFinite
from gridsight.core.results import Prediction
from gridsight.data import TrainingData
from gridsight.data.sampling import sample_of
from gridsight.inference.evaluation import EvaluationOutputs, predict_split, score
from gridsight.inference.model import Model
from gridsight.training.distributed import ProcessGroup

log = logging.getLogger("gridsight")


class Validator:
    def __init__(self, graph: Graph, data: TrainingData, hardware: Hardware, group: ProcessGroup) -> None:
        self.model, self.split = Model(graph.card, TorchEngine(graph, hardware)), data.val
        self._dataset, self._group = data.dataset, group

    def __call__(self) -> EvaluationOutputs:
        """For the graph's weights at this moment, which the caller has put in evaluation mode."""
        split, ranks, card = self.split, self._group.size, self.model.card
        shares = self._group.all_gather(self._predict(range(self._group.rank, len(split), ranks)))
        if failure := next((share for share in shares if isinstance(share, NotFinite)), None):
            raise failure
        lists = [share for share in shares if isinstance(share, list)]
        predictions = [lists[index % ranks][index // ranks] for index in range(len(split))]
        evaluation = score(card, self._dataset, split, "val", predictions)
        return EvaluationOutputs(card, self._dataset, split, predictions, evaluation)

    def use_only(self, images: int) -> None:
        total, self.split = len(self.split), sample_of(self.split, images, seed=0)
        if (used := len(self.split)) < total:
            log.warning("Validating on %d of %d images to stay in time; `eval` scores them all", used, total)

    def _predict(self, indices: range) -> list[Prediction] | NotFinite:
        """A failure is handed on, not raised, so that all ranks stop together."""
        try:
            return list(predict_split(self.model, self.split.subset(indices)))
        except NotFinite as error:
            return error
