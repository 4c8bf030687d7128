"""Evidence for `fast`'s choices, from linear probes on the embeddings of a small sample of the images.

A probe here is ridge regression onto the one-hot labels. Its leave-one-out predictions have a closed form, so
every image is scored as unseen, at the cost of one decomposition.
"""

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.core.arrays import Indices, Pixels
from gridsight.core.images import Decoded, decode
from gridsight.core.resize import Square
from gridsight.core.threads import map_ahead
from gridsight.data import Split
from gridsight.networks import Classifier
from gridsight.training.budget import PROBING_SHARE
from gridsight.training.recipes.schema import Context

INFORMATIVE = 1 / 3
"""The probe score from which a network's features are taken to suit the images."""

_SIDE = 128
_IMAGES, _CLASSES = 96, 12
"""Of a sample. Few classes, so that each has enough images to be learned from."""
_MIRRORED_PER_CLASS, _MOST_MIRRORED_CLASSES = 5, 400
_FEWEST_IMAGES, _IMAGES_AT_ONCE = 32, 8
_PENALTIES = (0.1, 0.5, 2.5)
"""For embeddings of unit mean square length."""
_FOLDS, _GROUPED_PENALTY = 4, 5e-4
"""The penalty is a share of the features' total variance."""
_KEPT_BY_THE_CENTRE = 0.7
_CLEAR_SCORE = 0.5
"""For one class, whose few images make its score noisy."""

type View = Callable[[Square, Decoded], Pixels]


class Framing(NamedTuple):
    informative: bool
    """Whether the features tell much about the classes before any training."""
    centred: bool
    """Whether the middle of an image tells its class, so that the rest may be cropped away."""


def compare(graphs: Sequence[Graph], context: Context) -> tuple[list[float], int]:
    """Each network's probe score, and the number of images that they were all tried on."""
    embeddings, present = _embed([(graph, _whole) for graph in graphs], _sample(context), context)
    return [_mean(explained_variance(one, present)) for one in embeddings], len(present)


def framing(graph: Graph, context: Context) -> Framing:
    """Only the middle quarter of the area is tried, since a milder crop loses too few images to show."""
    embeddings, present = _embed([(graph, _whole), (graph, _middle)], _sample(context), context)
    whole, middle = (explained_variance(one, present) for one in embeddings)
    informative = _mean(whole) >= INFORMATIVE
    suffices = _mean(middle) >= max(INFORMATIVE, _KEPT_BY_THE_CENTRE * _mean(whole))
    # A small subject may show only when magnified. If it could lie anywhere, the middle would mostly miss it.
    reveals = not informative and bool(((middle >= _CLEAR_SCORE) & (middle >= 2 * whole)).any())
    return Framing(informative, (suffices or reveals) and bool((whole - middle < _CLEAR_SCORE).all()))


def may_mirror(graph: Graph, context: Context) -> bool:
    """Every class is sampled, since two among many may be each other's mirror images."""
    split = context.data.train
    classes = min(len(context.data.dataset.classes), _MOST_MIRRORED_CLASSES)
    wanted = interleaved(split, context.seed, classes)[: max(_IMAGES, _MIRRORED_PER_CLASS * classes)]
    (originals, mirrors), present = _embed([(graph, _whole), (graph, _mirrored)], wanted, context)
    enough = len(present) >= min(len(wanted), _MIRRORED_PER_CLASS * classes)
    return enough and not orientation_matters(originals, mirrors, present)


def orientation_matters(originals: Tensor, mirrors: Tensor, present: Tensor) -> bool:
    """Whether what mirroring changes in the (N, width) embeddings predicts any of the (N, classes) labels."""
    counts = present.sum(0)[_varying(present)]
    # A class with few images is predicted a little by chance.
    return bool((explained_variance(originals - mirrors, present) > 0.1 + 1 / counts).any())


def explained_variance(embeddings: Tensor, present: Tensor) -> Tensor:
    """For each class that the sample can tell about, the leave-one-out R² of its column of `present`."""
    targets = present[:, _varying(present)].double()
    targets, centred = targets - targets.mean(0), (embeddings - embeddings.mean(0)).double().nan_to_num()
    basis, values, _ = torch.linalg.svd(centred, full_matrices=False)
    energies = values.square() / centred.square().sum(1).mean().clamp(min=1e-12)
    scores = []
    for penalty in _PENALTIES:
        shrunk = basis * energies / (energies + penalty)
        leverage = (shrunk * basis).sum(1, keepdim=True) + 1 / len(targets)
        errors = (targets - shrunk @ (basis.T @ targets)) / (1 - leverage)
        scores.append(1 - errors.square().sum(0) / targets.square().sum(0))
    return torch.stack(scores).amax(0)


def held_out_scores(features: Tensor, targets: Sequence[Tensor], groups: Tensor) -> Tensor:
    """The cross-validated R² of each (N, outputs) target, from (N, width) features.

    It is for many rows that come in (N,) `groups`, such as an image's cells. No group is split between folds.
    """
    features, wanted = (features - features.mean(0)).nan_to_num(), torch.cat(list(targets), dim=1)
    wanted, folds = wanted - wanted.mean(0), groups.unique(return_inverse=True)[1] % _FOLDS
    strength = (_GROUPED_PENALTY * features.square().sum()).clamp(min=1e-6)
    features = F.pad(features, (0, 1), value=1)  # Each fold fits its own mean.
    parts = [(features[folds == fold], wanted[folds == fold]) for fold in range(_FOLDS)]
    grams, moments = torch.stack([x.T @ x for x, _ in parts]), torch.stack([x.T @ y for x, y in parts])
    penalty = strength * torch.eye(features.shape[1])
    # One at a time: after `torch.set_num_threads`, MKL never finishes a batch of large systems.
    weights = map(torch.linalg.solve, grams.sum(0) - grams + penalty, moments.sum(0) - moments, strict=True)
    errors = torch.cat([y - x @ one for (x, y), one in zip(parts, weights, strict=True)]).square().sum(0)
    widths = [target.shape[1] for target in targets]
    pairs = zip(errors.split(widths), wanted.square().sum(0).split(widths), strict=True)
    return torch.stack([1 - error.sum() / total.sum() for error, total in pairs]).nan_to_num(0).clamp(min=0)


def interleaved(split: Split, seed: int, classes: int | None = None) -> Indices:
    """The images in a random order that takes one of each class in turn, from at most `classes` classes."""
    random = np.random.default_rng(seed)
    groups = np.full(len(split), -1)
    rarest_last = np.argsort(-np.bincount(split.labels)[split.labels], kind="stable")
    groups[split.owners()[rarest_last]] = split.labels[rarest_last]
    names, counts = np.unique(groups, return_counts=True)
    # Classes with enough images to learn from come first.
    chosen = names[np.lexsort((random.random(len(names)), -counts.clip(max=_IMAGES // _CLASSES)))][:classes]
    order = random.permutation(np.flatnonzero(np.isin(groups, chosen)))
    order = order[np.argsort(groups[order], kind="stable")]
    turns = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return order[np.argsort(turns, kind="stable")]


def _sample(context: Context) -> Indices:
    return interleaved(context.data.train, context.seed, _CLASSES)[:_IMAGES]


def _embed(
    trials: Sequence[tuple[Graph, View]], images: Indices, context: Context
) -> tuple[list[Tensor], Tensor]:
    """Each trial's (N, width) embeddings of as many `images` as there is time for, and their labels."""
    split, hardware, until = context.data.train, context.hardware, context.deadline.after(PROBING_SHARE)
    intensities = context.data.intensity_range()
    for graph, _ in trials:
        hardware.place(graph).eval()

    def views(index: int) -> list[Pixels]:
        decoded = decode(split.paths[index], short_side=2 * _SIDE, intensity_range=intensities)
        return [view(_square(graph), decoded) for graph, view in trials]

    found: list[list[Tensor]] = [[] for _ in trials]
    done = 0
    with closing(map_ahead(views, images.tolist())) as stream, torch.no_grad(), hardware.autocast():
        while (done < _FEWEST_IMAGES or time.monotonic() < until) and (
            some := list(itertools.islice(stream, _IMAGES_AT_ONCE))
        ):
            done += len(some)
            for (graph, _), pixels, parts in zip(trials, zip(*some, strict=True), found, strict=True):
                assert isinstance(graph.network, Classifier)
                normalised = graph.normalise(torch.from_numpy(np.stack(pixels)).to(hardware.device))
                parts.append(graph.network.embed(normalised).float().cpu())
    seen = split.subset(images[:done])
    present = seen.presence(seen.labels, len(context.data.dataset.classes))
    return [torch.cat(parts) for parts in found], torch.from_numpy(present)


def _square(graph: Graph) -> Square:
    backbone, resize = graph.network.backbone, graph.card.resize
    assert isinstance(resize, Square)
    side = min(resize.size, _SIDE // backbone.size_multiple * backbone.size_multiple)
    return Square(backbone.fixed_size or side, backbone.fixed_size or side, fit="stretch")


def _whole(square: Square, decoded: Decoded) -> Pixels:
    return square.centre(decoded, square.size, (square.size, square.size))


def _mirrored(square: Square, decoded: Decoded) -> Pixels:
    return _whole(square, decoded)[:, ::-1]


def _middle(square: Square, decoded: Decoded) -> Pixels:
    return replace(square, fit="crop").centre(decoded, 2 * square.size, (square.size, square.size))


def _varying(present: Tensor) -> Tensor:
    """The classes that at least two images have and two lack."""
    return (present.sum(0) >= 2) & (present.sum(0) <= len(present) - 2)


def _mean(scores: Tensor) -> float:
    return max(0.0, float(scores.mean())) if len(scores) else 0.0
