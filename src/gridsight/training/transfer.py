"""Which of one network's trained weights still mean the same thing in another."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card
from gridsight.networks import Network, vgg

_SEEDING = ("backbone.stages.0.", "backbone.stages.1.", "backbone.stages.2.", "summary.", "output.")
"""A's first four convolutions and its fully connected layers. They have the same names in B to E."""


def can_seed(source: str, target: str) -> bool:
    """Whether `source` is VGG's configuration A, and `target` one of the deeper ones that it starts."""
    deeper = [name + "_bn" * source.endswith("_bn") for name in ("vgg13", "vgg16_c", "vgg16", "vgg19")]
    return source in ("vgg11", "vgg11_lrn", "vgg11_bn") and target in deeper


def carry_over(source: Graph, network: Network, card: Card) -> None:
    """Copy weights from `source` into `network`, which was built for `card`."""
    slots, known = network.state_dict(), source.card.class_indices()
    # A detector's score maps begin with the background's.
    first = int(source.card.task == "detection")
    seeding = can_seed(source.card.architecture, card.architecture)
    for name, tensor in source.network.state_dict().items():
        if name not in slots or (seeding and not name.startswith(_SEEDING)):
            continue
        if name.startswith(("output.", "score_maps.")):
            # A trained class among untrained ones would win every image, so all carry over or none.
            if not known.keys() >= set(card.names):
                continue
            rows = [*range(first), *(first + known[label] for label in card.names)]
            tensor = tensor.unflatten(0, (first + len(source.card.classes), -1))[rows].flatten(0, 1)
        if name == "summary.fc6.weight":
            tensor = for_window(tensor, slots[name].shape[1])
        if slots[name].shape == tensor.shape:
            slots[name].copy_(tensor)


def for_window(fc6: Tensor, inputs: int) -> Tensor:
    """VGG's fc6 for another input size: what it computes when the maps are first averaged to its own."""
    if fc6.shape[1] == inputs:
        return fc6
    channels = vgg.WIDTHS[-1]
    old, new = (math.isqrt(count // channels) for count in (fc6.shape[1], inputs))
    spread = F.adaptive_avg_pool2d(torch.eye(new * new).view(-1, new, new), old).flatten(1)
    return (fc6.unflatten(1, (channels, -1)) @ spread.T).flatten(1)
