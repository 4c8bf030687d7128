"""The classification task, with one label per image or any number."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.card import Card
from gridsight.data import Split
from gridsight.data.sampling import sample_of
from gridsight.networks import Network
from gridsight.training.classification.balance import balanced_pool, class_shares
from gridsight.training.classification.crops import SquareCropper
from gridsight.training.classification.growing import shrunk
from gridsight.training.classification.head import solve_head
from gridsight.training.feeding import order
from gridsight.training.feeding.cutting import mirror_at_random
from gridsight.training.feeding.order import Part
from gridsight.training.feeding.store import ImageStore
from gridsight.training.feeding.tinting import Tints
from gridsight.training.recipes.settings import ClassifierRecipe
from gridsight.training.task import Batch, Phase

_EXPLAINED_BY_USEFUL_FEATURES = 1 / 3


class ClassificationTask:
    def __init__(self, card: Card, split: Split, recipe: ClassifierRecipe, tints: Tints, seed: int) -> None:
        self.card, self.tints = card, tints
        self.headline = "map" if card.multi_label else "balanced" if recipe.balance else "top1"
        self.steps_per_epoch = math.ceil(len(split) / recipe.batch_size)
        self._split, self._recipe, self._seed = split, recipe, seed
        self._crop = SquareCropper(card, recipe.augmentation)
        self._images = ImageStore(self._crop.useful_short_side)
        self._pool = balanced_pool(split) if recipe.balance else np.arange(len(split))
        self._shares = self._shares_in(split, self._pool)

    def batch(self, step: int, part: Part) -> Batch:
        """Pixels, (N, classes) ones for the classes that each image has, and the (classes,) shares."""
        chosen, squares, flips = [], [], self._recipe.augmentation.flip
        for drawn, random in order.draw(len(self._pool), self._recipe.batch_size, self._seed, step, part):
            chosen.append(index := int(self._pool[drawn]))
            square = self._crop(self._images[self._split.paths[index]], random)
            squares.append(np.asarray(mirror_at_random(square, random) if flips else square))
        images = self._split.subset(chosen)
        present = images.presence(images.labels, len(self.card.classes))
        return torch.from_numpy(np.stack(squares)), torch.from_numpy(present).float(), self._shares

    def unpack(self, batch: Batch) -> Iterator[tuple[Pixels, Indices, Floats]]:
        for pixels, present in zip(batch[0].numpy(), batch[1].numpy(), strict=True):
            yield pixels, np.flatnonzero(present), self._split.boxes

    def prepare(self, graph: Graph, hardware: Hardware, deadline: float) -> bool:
        if not (count := self._recipe.head_images):
            return True
        sample = sample_of(self._split, count, self._seed)
        sample = sample.subset(np.random.default_rng(self._seed).permutation(len(sample)))
        loss = partial(self._loss, shares=self._shares_in(sample, np.arange(len(sample))).to(hardware.device))
        explained = solve_head(graph, sample, partial(self._resized, done=0), loss, hardware, deadline)
        return not self._recipe.unfreezing or explained() >= _EXPLAINED_BY_USEFUL_FEATURES

    def phases(self, network: Network) -> Sequence[Phase]:
        def losses(images: Tensor, targets: Batch) -> dict[str, Tensor]:
            return {"class": self._loss(network(images), *targets)}

        # The last maps may be one pixel, which has no variance in one image.
        normalises = any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())
        fewest = 2 if normalises and self._recipe.frozen_norm == "none" else 1
        return [Phase(0, network, [network], losses, self._resized, fewest)]

    def _resized(self, images: Tensor, done: float) -> Tensor:
        return shrunk(images, self._recipe.first_size_share, done)

    def _shares_in(self, split: Split, images: Indices) -> Tensor:
        """Even, unless the task balances. Several labels need none: each class's threshold is fitted."""
        labels = split.labels[images] if self.headline == "balanced" else split.labels[:0]
        return torch.from_numpy(class_shares(labels, len(self.card.classes)))

    def _loss(self, logits: Tensor, present: Tensor, shares: Tensor) -> Tensor:
        if self.card.multi_label:
            return F.binary_cross_entropy_with_logits(logits.float(), present, reduction="sum") / len(logits)
        # Logit adjustment (Menon et al.): given the classes' shares, the network has no need to learn them.
        # Smoothing goes towards the same shares, since an even spread would then make rare classes win.
        return F.cross_entropy(
            logits.float() + shares.log(), present.lerp(shares, self._recipe.label_smoothing)
        )
