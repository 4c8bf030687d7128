"""`models`: what can be named."""

from dataclasses import dataclass

import torch

from gridsight.artifacts.locate import locate
from gridsight.core.card import TaskName, task_of
from gridsight.core.detector import PRETRAINED_DETECTOR
from gridsight.core.model_names import CATALOG, has_weights
from gridsight.networks import build, build_for


@dataclass(frozen=True)
class CatalogEntry:
    name: str
    task: TaskName
    parameters: int
    """In the paper's form of the network, with the paper's number of classes."""
    published: bool
    """Whether it has published weights."""


def models() -> list[CatalogEntry]:
    with torch.device("meta"):
        counts = {name: sum(weights.numel() for weights in build(name).parameters()) for name in CATALOG}
        shipped = sum(weights.numel() for weights in build_for(locate(PRETRAINED_DETECTOR).card).parameters())
    return [
        *(CatalogEntry(name, task_of(name), count, has_weights(name)) for name, count in counts.items()),
        CatalogEntry(PRETRAINED_DETECTOR, "detection", shipped, published=True),
    ]
