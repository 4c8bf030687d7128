"""The classification task, with one label per image or any number."""

import math
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.core.images import read_header
from gridsight.core.model_names import small_network
from gridsight.core.resize import Square
from gridsight.data import Split, TrainingData
from gridsight.data.sampling import sample_of
from gridsight.networks import Network, build_for
from gridsight.training import sampling
from gridsight.training.augment import random_flip
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.classifier import ClassifierRecipe
from gridsight.training.recipes.schema import Context
from gridsight.training.sampling import ImageCache, MicroBatch, balanced_pool, class_shares
from gridsight.training.tasks.base import UNCALIBRATED_THRESHOLD, Batch, Phase, Task
from gridsight.training.tasks.classification_crops import SquareCropper
from gridsight.training.tasks.classification_probe import solve_head

_EXPLAINED_BY_USEFUL_FEATURES = 1 / 3
_FOR_TINY_IMAGES, _TINY_SIDE, _IMAGES_MEASURED = "resnet_14_2", 40, 50
_USUAL_PIXEL_DEVIATION = 0.25
_GROWN_BY = 0.8
"""The fraction of a run at which the side would reach its full length, were it not rounded."""
_STRIDE = 32
_SMALLEST_SIDE = 96


class ClassificationTask(Task):
    def __init__(self, card: Card, split: Split, recipe: ClassifierRecipe, seed: int) -> None:
        super().__init__(card, split, recipe, seed)
        self.headline = "map" if card.multi_label else "balanced" if recipe.balance else "top1"
        self.steps_per_epoch = math.ceil(len(split) / recipe.batch_size)
        self._recipe = recipe
        self._crop = SquareCropper(card, recipe.augmentation)
        self._images = ImageCache(card.resize, self._crop.useful_short_side)
        self._pool = balanced_pool(split) if recipe.balance else np.arange(len(split))
        self._shares = self._shares_in(split, self._pool)

    @staticmethod
    def choose_model(
        context: Context, model: str | None, weights: str | None
    ) -> tuple[str | None, str | None]:
        """The user's `--model` and `--weights`, filled in where the data calls for other than the default."""
        if model is None and weights == "none":  # Enlarging tiny images would only waste time.
            split = context.data.train
            paths = (split.paths[at] for at in range(0, len(split), 1 + len(split) // _IMAGES_MEASURED))
            if max(min(read_header(path).size) for path in paths) <= _TINY_SIDE:
                return _FOR_TINY_IMAGES, weights
        return model, weights

    def batch(self, step: int, micro_batch: MicroBatch) -> Batch:
        """Pixels, (N, classes) ones for the classes that each image has, and the (classes,) shares."""
        chosen, squares, flips = [], [], self._recipe.augmentation.flip
        for drawn, random in sampling.draw(
            len(self._pool), self._recipe.batch_size, self.seed, step, micro_batch
        ):
            chosen.append(index := int(self._pool[drawn]))
            square = self._crop(self._images[self.split.paths[index]], random)
            squares.append(np.asarray(random_flip(square, random) if flips else square))
        images = self.split.subset(chosen)
        present = images.presence(images.labels, len(self.card.classes))
        return torch.from_numpy(np.stack(squares)), torch.from_numpy(present).float(), self._shares

    def unpack(self, batch: Batch) -> Iterator[tuple[Pixels, Indices, Floats]]:
        for pixels, present in zip(batch[0].numpy(), batch[1].numpy(), strict=True):
            yield pixels, np.flatnonzero(present), self.split.boxes

    def prepare(self, graph: Graph, hardware: Hardware, deadline: float) -> bool:
        if not (count := self._recipe.head_images):
            return True
        sample = sample_of(self.split, count, self.seed)
        sample = sample.subset(np.random.default_rng(self.seed).permutation(len(sample)))
        loss = partial(self._loss, shares=self._shares_in(sample, np.arange(len(sample))).to(hardware.device))
        explained = solve_head(graph, sample, partial(self._resized, progress=0), loss, hardware, deadline)
        return not self._recipe.unfreezing or explained() >= _EXPLAINED_BY_USEFUL_FEATURES

    def preprocess(self, graph: Graph, loaded: Batch, progress: float) -> Batch:
        images, *targets = super().preprocess(graph, loaded, progress)
        return self._resized(images, progress), *targets

    def phases(self, network: Network) -> Sequence[Phase]:
        def losses(images: Tensor, targets: Batch) -> dict[str, Tensor]:
            return {"class": self._loss(network(images), *targets)}

        # The last maps may be one pixel, which has no variance in one image.
        normalises = any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())
        fewest = 2 if normalises and self._recipe.frozen_norm == "none" else 1
        return [Phase(0, network, [network], losses, fewest)]

    def _resized(self, images: Tensor, progress: float) -> Tensor:
        return progressive_resize(images, self._recipe.first_size_share, progress)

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


def progressive_resize(squares: Tensor, first_share: float, progress: float) -> Tensor:
    """(N, 3, S, S) at the side for this point of a run that began at `first_share` of S."""
    full = squares.shape[-1]
    missing = full * (1 - first_share) * max(0, 1 - progress / _GROWN_BY)
    side = max(full - _STRIDE * round(missing / _STRIDE), _SMALLEST_SIDE)
    return squares if side >= full else F.interpolate(squares, side, mode="bilinear", antialias=True)


def card_fields(data: TrainingData, pretrained: Pretrained, recipe: ClassifierRecipe) -> dict[str, Any]:
    """Those that are particular to a classifier."""
    classes, compression = len(data.dataset.classes), pretrained.card.compression if pretrained.card else None
    if classes < 2 and not data.multi_label:
        raise GridsightError(f"{data.dataset.source}: has one class, and a classifier needs at least two")
    if pretrained.card and recipe.compression not in (None, compression):
        raise GridsightError("settings: another compression fits no trained weights; add --weights none")
    return {
        "compression": recipe.compression or compression,
        "multi_label": data.multi_label,
        "thresholds": (UNCALIBRATED_THRESHOLD,) * classes * data.multi_label,
        "resize": _square(pretrained, recipe),
    }


def _square(pretrained: Pretrained, recipe: ClassifierRecipe) -> Square:
    """The starting weights' own crop, or the architecture's usual one, scaled to the recipe's size."""
    if pretrained.card and isinstance(pretrained.card.resize, Square):
        usual = pretrained.card.resize
    else:
        usual = Square(32, 32) if small_network(pretrained.architecture) else Square(224, 256)
    size, augmentation = recipe.size or usual.size, recipe.augmentation
    short_side = min(size * usual.short_side // usual.size, 8192)
    fit = recipe.fit or usual.fit
    if augmentation.crop == "shift" or fit != "crop":  # These show whole images, with no margin to cut off.
        short_side = size
    if augmentation.crop == "scale" and (short_side := min(augmentation.scales)) < size:
        raise GridsightError(f"settings: augmentation.scales must not be under the crop's {size} pixels")
    return Square(size, short_side, usual.interpolation, fit)


def new_network(card: Card, recipe: ClassifierRecipe) -> Network:
    """With the recipe's initialisation. As built, it has He's, and zero biases."""
    network = build_for(card, dropout=recipe.dropout)
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    if recipe.initialisation != "he":
        for layer in layers:
            if recipe.initialisation == "glorot":
                nn.init.xavier_uniform_(layer.weight)
            else:
                nn.init.normal_(layer.weight, std=recipe.deviation)
    elif not any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
        # He's rule keeps the scale of its input, and VGG's is about 60. All layers share the correction:
        # in the first alone, it would make that layer's updates thousands of times too large for it.
        input_scale = max(1, _USUAL_PIXEL_DEVIATION / statistics.mean(card.normalisation.std))
        with torch.no_grad():
            for layer in layers:
                layer.weight.mul_(input_scale ** (-1 / len(layers)))
    return network
