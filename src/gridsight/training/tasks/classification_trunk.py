"""Training only the last stages, on a frozen trunk's outputs, which are computed once for each view."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.errors import GridsightError
from gridsight.core.threads import map_ahead
from gridsight.networks import Classifier
from gridsight.training.sampling import MicroBatch
from gridsight.training.tasks.base import Batch
from gridsight.training.tasks.classification import ClassificationTask

type Key = tuple[int, int]
"""An image's index, and the number of a view of it."""

_CACHE_BYTES = 2 << 30
_TRUNK_BATCH, _PROBE_BATCH = 4, 16


class CachedTrunkTask(ClassificationTask):
    """A step's input is (N, 2) keys. Each epoch takes the next view, and view 0 is what prediction sees."""

    def setup(self, graph: Graph, hardware: Hardware, deadline: float) -> None:
        if not graph.network.backbone.splittable or not self._recipe.frozen_stages:
            raise GridsightError(
                "settings: cached_views needs frozen_stages, in one of our networks or a plain vision "
                "transformer; add --set cached_views=0"
            )
        self._graph, self._hardware = graph, hardware
        self._kept: dict[Key, Tensor] = {}
        self._bytes_left = _CACHE_BYTES

    def load(self, step: int, micro_batch: MicroBatch) -> Batch:
        chosen = [index for index, _ in self._draw(step, micro_batch)]
        view = step // self.steps_per_epoch % self._recipe.cached_views
        return torch.tensor([(index, view) for index in chosen]), self._targets(chosen), self._shares

    def preprocess(self, graph: Graph, loaded: Batch, progress: float) -> Batch:
        keys, *targets = loaded
        return self._trunk([(index, view) for index, view in keys.tolist()]), *targets

    def examples(self, batch_size: int) -> Iterator[tuple[Pixels, Indices, Floats]]:
        order = np.random.default_rng(self.seed).permutation(len(self.split)).tolist()
        for number, index in enumerate(itertools.cycle(order)):
            pixels = self._view((index, number % self._recipe.cached_views))
            yield pixels, self.split[index].labels, self.split.boxes

    def _training_embeddings(self, network: Classifier, inputs: Tensor, start: int = 0) -> Tensor:
        return super()._training_embeddings(network, inputs, self._recipe.frozen_stages)

    def _embed(self, graph: Graph, images: Indices) -> Iterator[Tensor]:
        assert isinstance(graph.network, Classifier)
        for start in range(0, len(images), _PROBE_BATCH):
            keys = [(int(index), 0) for index in images[start : start + _PROBE_BATCH]]
            yield graph.network.embed(self._trunk(keys), self._recipe.frozen_stages)

    def _trunk(self, keys: Sequence[Key]) -> Tensor:
        """What the first trained stage reads. What does not fit in the cache is computed again."""
        graph, hardware = self._graph, self._hardware
        missing = [key for key in dict.fromkeys(keys) if key not in self._kept]
        views = list(map_ahead(self._view, missing))
        fresh: dict[Key, Tensor] = {}
        for start in range(0, len(missing), _TRUNK_BATCH):
            # Always a full batch: another shape may round differently, and a resumed run must repeat exactly.
            pixels = np.stack((views[start : start + _TRUNK_BATCH] * _TRUNK_BATCH)[:_TRUNK_BATCH])
            with torch.no_grad(), hardware.autocast():
                images = graph.normalise(torch.from_numpy(pixels).to(hardware.device))
                outputs = graph.network.backbone.run_stages(images, 0, self._recipe.frozen_stages)
            fresh.update(zip(missing[start:], outputs.bfloat16(), strict=False))
        if self._bytes_left > 0:
            self._kept |= fresh
            self._bytes_left -= sum(output.nbytes for output in fresh.values())
        return torch.stack([fresh[key] if key in fresh else self._kept[key] for key in keys]).float()

    def _view(self, key: Key) -> Pixels:
        index, view = key
        if view == 0:
            return self.card.resize.prepare(self.split.paths[index]).pixels
        return self._augmented(index, np.random.default_rng((self.seed, 2, index, view)))
