"""The classification task."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gridsight.core.card import Card
from gridsight.data import Split
from gridsight.inference.evaluation import Evaluation
from gridsight.networks import Network
from gridsight.training import order
from gridsight.training.augmentation import ImageStore, Varier
from gridsight.training.classification.crops import SquareCropper
from gridsight.training.recipes.settings import ClassifierRecipe
from gridsight.training.task import Batch, Part, Phase


class ClassificationTask:
    headline = "top1"

    def __init__(self, card: Card, split: Split, recipe: ClassifierRecipe, vary: Varier, seed: int) -> None:
        self.card = card
        self.steps_per_epoch = math.ceil(len(split) / recipe.batch_size)
        self._split, self._recipe, self._vary, self._seed = split, recipe, vary, seed
        self._crop = SquareCropper(card, recipe.augmentation)
        self._images = ImageStore(self._crop.useful_short_side)

    def batch(self, step: int, part: Part) -> Batch:
        """Pixels and (N,) labels."""
        chosen, squares = [], []
        for index, random in order.draw(len(self._split), self._recipe.batch_size, self._seed, step, part):
            square, _ = self._vary(self._crop(self._images[self._split.paths[index]], random), random)
            chosen.append(index)
            squares.append(np.asarray(square))
        return torch.from_numpy(np.stack(squares)), torch.from_numpy(self._split.labels[chosen])

    def phases(self, network: Network) -> Sequence[Phase]:
        def losses(images: Tensor, targets: Batch) -> dict[str, Tensor]:
            smoothing = self._recipe.label_smoothing
            return {"class": F.cross_entropy(network(images), targets[0], label_smoothing=smoothing)}

        return [Phase(0, network, [network], losses)]

    def calibrated(self, evaluation: Evaluation) -> Card:
        return self.card
