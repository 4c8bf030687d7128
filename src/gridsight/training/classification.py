"""The classification task: random square crops, and cross-entropy."""

import math
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.core.arrays import Indices, Pixels
from gridsight.core.card import Card
from gridsight.core.resizing import CentreCrop
from gridsight.data import Split
from gridsight.inference.evaluation import Evaluation
from gridsight.training.augmentation import ImageStore, cut, log_uniform, vary
from gridsight.training.recipes import ClassifierRecipe
from gridsight.training.task import Batch

_STRETCH = (3 / 4, 4 / 3)


class ClassificationTask:
    headline = "top1"

    def __init__(self, card: Card, split: Split, recipe: ClassifierRecipe, seed: int) -> None:
        assert isinstance(card.resize, CentreCrop)
        self.card = card
        self.steps_per_epoch = math.ceil(len(split) / recipe.batch_size)
        self._resize, self._split, self._recipe, self._seed = card.resize, split, recipe, seed
        self._images = ImageStore(card.resize.short_side * max(recipe.augmentation.zoom))

    def batch(self, step: int) -> Batch:
        """Pixels and (N,) labels. Batches run on across epochs, so every one is full."""
        size, count = self._recipe.batch_size, len(self._split)
        positions = (divmod(position, count) for position in range(step * size, (step + 1) * size))
        chosen = [int(_shuffled(count, self._seed, epoch)[place]) for epoch, place in positions]
        random = np.random.default_rng((self._seed, 1, step))
        pixels = np.stack([self._crop(index, random) for index in chosen])
        return torch.from_numpy(pixels), torch.from_numpy(self._split.labels[chosen]).long()

    def losses(self, network: nn.Module, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        (labels,) = targets
        return {
            "class": F.cross_entropy(network(images), labels, label_smoothing=self._recipe.label_smoothing)
        }

    def calibrated(self, evaluation: Evaluation) -> Card:
        return self.card

    def _crop(self, index: int, random: Generator) -> Pixels:
        decoded = self._images[self._split[index].path]
        size, augmentation = self._resize.size, self._recipe.augmentation
        side = min(decoded.size) * size / self._resize.short_side / log_uniform(random, augmentation.zoom)
        stretch = math.sqrt(log_uniform(random, _STRETCH))
        extent = np.minimum((side * stretch, side / stretch), decoded.size)
        start = random.random(2) * (decoded.size - extent)
        (x1, y1), (x2, y2) = start, start + extent
        return np.asarray(vary(cut(decoded, (x1, y1, x2, y2), (size, size)), augmentation, random)[0])


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> Indices:
    return np.random.default_rng((seed, 0, epoch)).permutation(count)
