"""The classification task, with one label per image or any number."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.core.resize import Square
from gridsight.core.threads import map_ahead
from gridsight.data import Split, TrainingData
from gridsight.networks import Classifier, Network, backbone_spec, build_for
from gridsight.training import sampling
from gridsight.training.augment import random_flip
from gridsight.training.pretrained import Pretrained
from gridsight.training.probes import interleaved
from gridsight.training.recipes.classifier import HEAD_IMAGES, ClassifierRecipe
from gridsight.training.recipes.schema import Context
from gridsight.training.sampling import ImageCache, MicroBatch, balanced_pool, class_shares
from gridsight.training.tasks.base import UNCALIBRATED_THRESHOLD, Batch, Phase, Task
from gridsight.training.tasks.classification_crops import SquareCropper
from gridsight.training.tasks.classification_probe import fit_head, gather_until
from gridsight.training.tasks.classification_selection import choose_model

_IMAGES_AT_ONCE = 8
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
        self._shares = self._shares_in(self._pool)

    @staticmethod
    def choose_model(
        context: Context, model: str | None, weights: str | None
    ) -> tuple[str | None, str | None]:
        """The user's `--model` and `--weights`, filled in where the data calls for other than the default."""
        return choose_model(context, model, weights), weights

    def batch(self, step: int, micro_batch: MicroBatch) -> Batch:
        """Pixels, then the (N, classes) `_targets`, and the (classes,) shares."""
        chosen, generators = zip(*self._draw(step, micro_batch), strict=True)
        squares = np.stack(list(map(self._augmented, chosen, generators, strict=True)))
        return torch.from_numpy(squares), self._targets(chosen), self._shares

    def unpack(self, batch: Batch) -> Iterator[tuple[Pixels, Indices, Floats]]:
        for pixels, present in zip(batch[0].numpy(), batch[1].numpy(), strict=True):
            yield pixels, np.flatnonzero(present > 0), self.split.boxes

    def prepare(self, graph: Graph, hardware: Hardware, deadline: float) -> None:
        if self._recipe.head_images:
            images, features = self._fit_probe(graph, hardware, deadline)
            self.embeddings = images, features.cpu().numpy()

    def preprocess(self, graph: Graph, loaded: Batch, progress: float) -> Batch:
        images, *targets = super().preprocess(graph, loaded, progress)
        return progressive_resize(images, self._recipe.first_size_share, progress), *targets

    def phases(self, network: Network) -> Sequence[Phase]:
        assert isinstance(network, Classifier)
        if self._recipe.token_share < 1 and network.backbone.prefix_tokens is None:
            raise GridsightError("settings: token_share needs a plain vision transformer; leave it out")
        # The last maps may be one pixel, which has no variance in one image.
        normalises = any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())
        fewest = 2 if normalises and self._recipe.frozen_norm == "none" else 1
        return [Phase(0, network, [network], partial(self._losses, network), fewest)]

    def _losses(self, network: Classifier, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        return {"class": self._loss(network.output(self._training_embeddings(network, images)), *targets)}

    def _training_embeddings(self, network: Classifier, inputs: Tensor, start: int = 0) -> Tensor:
        """Of images, or of what stage `start` reads."""
        if self._recipe.token_share == 1:
            return network.embed(inputs, start)
        depth = max(1, self._recipe.frozen_stages)
        tokens = network.backbone.run_stages(inputs, start, depth)
        kept = drop_tokens(tokens, self._recipe.token_share, network.backbone.prefix_tokens or 0)
        return network.embed(kept, depth)

    def _fit_probe(self, graph: Graph, hardware: Hardware, deadline: float) -> tuple[Indices, Tensor]:
        """Solve for the last layer on as many images as there is time for. Returns them, with embeddings."""
        network = hardware.place(graph).eval().network
        assert isinstance(network, Classifier)
        images = interleaved(self.split, self.seed)[: self._recipe.head_images or HEAD_IMAGES]
        with torch.no_grad(), hardware.autocast():
            features = gather_until(
                self._embed(graph, images), deadline, fewest=len(self.card.classes)
            ).float()
        images = images[: len(features)]
        loss = partial(self._loss, shares=self._shares_in(images).to(hardware.device))
        fit_head(network.output, features, self._targets(images.tolist()).to(hardware.device), loss)
        return images, features

    def _embed(self, graph: Graph, images: Indices) -> Iterator[Tensor]:
        """Batches of embeddings, at the size at which the first step sees its images."""
        assert isinstance(graph.network, Classifier)
        squares = map_ahead(graph.card.resize.prepare, (self.split.paths[index] for index in images))
        for some in itertools.batched((square.pixels for square in squares), _IMAGES_AT_ONCE, strict=False):
            normalised = graph.normalise(torch.from_numpy(np.stack(some)).to(graph.normalise.mean.device))
            # A teacher always sees its own size.
            share = self._recipe.first_size_share if graph.card.architecture == self.card.architecture else 1
            yield graph.network.embed(progressive_resize(normalised, share, 0))

    def _draw(self, step: int, micro_batch: MicroBatch) -> list[tuple[int, Generator]]:
        drawn = sampling.draw(len(self._pool), self._recipe.batch_size, self.seed, step, micro_batch)
        return [(int(self._pool[place]), random) for place, random in drawn]

    def _augmented(self, index: int, random: Generator) -> Pixels:
        square = self._crop(self._images[self.split.paths[index]], random)
        return np.asarray(random_flip(square, random) if self._recipe.augmentation.flip else square)

    def _targets(self, chosen: Sequence[int]) -> Tensor:
        """(N, classes): 1 if the image has the class, 0 if not, and -1 if its source does not label it."""
        images, classes = self.split.subset(chosen), len(self.card.classes)
        present = images.presence(images.labels, classes)
        unknown = ~images.labelled(classes) & ~present & self.card.multi_label
        return torch.from_numpy(present.astype(np.float32) - unknown)

    def _shares_in(self, images: Indices) -> Tensor:
        """Even, unless the task balances. Several labels need none: each class's threshold is fitted."""
        labels = self.split.labels[images if self.headline == "balanced" else images[:0]]
        return torch.from_numpy(class_shares(labels, len(self.card.classes)))

    def _loss(self, logits: Tensor, present: Tensor, shares: Tensor) -> Tensor:
        if self.card.multi_label:
            each = F.binary_cross_entropy_with_logits(logits.float(), present.clamp(min=0), reduction="none")
            return (each * (present >= 0)).sum() / len(logits)
        # Logit adjustment (Menon et al.): given the classes' shares, the network has no need to learn them.
        # Smoothing goes towards the same shares, since an even spread would then make rare classes win.
        return F.cross_entropy(
            logits.float() + shares.log(), present.lerp(shares, self._recipe.label_smoothing)
        )


def drop_tokens(tokens: Tensor, share: float, prefix: int) -> Tensor:
    """(N, T, C) tokens with the first `prefix`, such as the class token, and a random `share` of the rest.

    This is PatchDropout (Liu et al.) after the trunk: a step costs less, and never sees the same view twice.
    """
    order = torch.rand(tokens.shape[:2], device=tokens.device)
    order[:, :prefix] = torch.arange(-prefix, 0, device=tokens.device)
    kept = order.argsort(1)[:, : prefix + max(1, round(share * (tokens.shape[1] - prefix)))]
    return tokens.take_along_dim(kept[..., None], 1)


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
        usual = Square(32, 32) if backbone_spec(pretrained.architecture).small_images else Square(224, 256)
    size, augmentation = recipe.size or usual.size, recipe.augmentation
    short_side = min(size * usual.short_side // usual.size, 8192)
    fit = recipe.fit or usual.fit
    if augmentation.crop == "shift" or fit != "crop":  # These show whole images, with no margin to cut off.
        short_side = size
    if augmentation.crop == "scale" and (short_side := min(augmentation.scales)) < size:
        raise GridsightError(f"settings: augmentation.scales must not be under the crop's {size} pixels")
    return replace(usual, size=size, short_side=short_side, fit=fit)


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
    elif not any(isinstance(layer, nn.BatchNorm2d | nn.LayerNorm) for layer in network.modules()):
        # He's rule keeps the scale of its input, and VGG's is about 60. All layers share the correction:
        # in the first alone, it would make that layer's updates thousands of times too large for it.
        input_scale = max(1, _USUAL_PIXEL_DEVIATION / statistics.mean(card.normalisation.std))
        with torch.no_grad():
            for layer in layers:
                layer.weight.mul_(input_scale ** (-1 / len(layers)))
    return network
