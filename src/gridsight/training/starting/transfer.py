"""Which of one network's trained weights still mean the same thing in another."""

import logging

from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card
from gridsight.networks import Network, vgg

log = logging.getLogger("gridsight")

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
    if source.card.detector and _layout(source.network) != _layout(network):
        log.warning("This recipe's detector has other layers than the starting one, so some begin untrained")
    for name, tensor in source.network.state_dict().items():
        if name not in slots or (seeding and not name.startswith(_SEEDING)):
            continue
        if name.startswith(("output.", "score_maps.")):
            # A trained class among untrained ones would win every image, so all carry over or none.
            if not source.card.knows(card.names):
                continue
            rows = [*range(first), *(first + known[label] for label in card.names)]
            tensor = tensor.unflatten(0, (first + len(source.card.classes), -1))[rows].flatten(0, 1)
        if name == "summary.fc6.weight":
            tensor = vgg.for_window(tensor, slots[name].shape[1])
        if slots[name].shape == tensor.shape:
            slots[name].copy_(tensor)


def _layout(detector: Network) -> dict[str, tuple[int, ...]]:
    """The shapes of the tensors that do not depend on the classes."""
    tensors = detector.state_dict().items()
    return {name: tensor.shape for name, tensor in tensors if not name.startswith("score_maps.")}
