"""A model in float with some of its work taken out, and the ways of taking out more."""

import copy
import math
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import onnx
from msgspec import structs

from gridsight.artifacts.export import export
from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card
from gridsight.core.resize import Square
from gridsight.networks import RFCN, vgg
from gridsight.optimize.low_rank import LowRank

_GRID = 16
_SMALLEST_SIDE = 64
_SHARES_OF_THE_SIDE = (0.86, 0.79, 0.71, 0.64, 0.57, 0.43, 0.29)
_SHARE_OF_THE_PROPOSALS = 1 / 3
"""Fewer still would save almost nothing, and cap the objects that a crowded image can have."""


@dataclass
class Candidate:
    graph: Graph
    changes: dict[str, str] = field(default_factory=dict)
    """For each kind of change, a few words for the user."""
    exported: onnx.ModelProto | None = None

    @property
    def card(self) -> Card:
        return self.graph.card

    @property
    def side(self) -> int:
        resize = self.card.resize
        return resize.size if isinstance(resize, Square) else resize.short_side

    @property
    def has_fully_connected_layers(self) -> bool:
        return isinstance(getattr(self.graph.network, "summary", None), vgg.FullyConnected)

    def export(self) -> onnx.ModelProto:
        """Its card may be another candidate's."""
        if self.exported is None:
            with tempfile.TemporaryDirectory() as scratch:
                export(self.graph, path := Path(scratch) / "candidate.onnx")
                self.exported = onnx.load(path)
        return self.exported

    def smaller_sides(self) -> list[int]:
        backbone, resize = self.graph.network.backbone, self.card.resize
        if backbone.fixed_size:
            return []
        grid = _GRID if backbone.prefix_tokens is None else backbone.size_multiple
        if not isinstance(resize, Square):
            grid = max(_GRID, resize.multiple)
        sides = {round(self.side * share / grid) * grid for share in _SHARES_OF_THE_SIDE}
        return sorted((side for side in sides if _SMALLEST_SIDE <= side < self.side), reverse=True)

    def fewer_proposals(self) -> list[int]:
        detector = self.card.detector
        return [math.ceil(detector.proposals * _SHARE_OF_THE_PROPOSALS)] if detector else []

    def at(self, side: int) -> Self:
        """With another size of input. A VGG's fully connected layers must be of low rank already."""
        resize = self.card.resize
        if isinstance(resize, Square):
            # Bicubic resampling costs twice as much, which counts once the network is this quick.
            resize = structs.replace(
                resize,
                size=side,
                short_side=round(side * resize.short_side / resize.size),
                interpolation="bilinear",
            )
        else:
            resize = resize.at(side)
        candidate = self.changed("input", f"{side} pixels", structs.replace(self.card, resize=resize))
        if isinstance(pre_logits := getattr(candidate.graph.network, "summary", None), LowRank):
            pre_logits.fit_to(side)
        else:
            candidate.exported = self.exported  # An export takes any size.
        return candidate

    def with_proposals(self, count: int) -> Self:
        assert self.card.detector is not None
        settings = structs.replace(self.card.detector, proposals=count)
        candidate = self.changed(
            "proposals", f"{count} proposals", structs.replace(self.card, detector=settings)
        )
        assert isinstance(candidate.graph.network, RFCN)
        candidate.graph.network.settings = settings
        return candidate

    def with_rank(self, rank: int) -> Self:
        candidate = self.changed("rank", f"fully connected layers of rank {rank}", self.card)
        full = candidate.graph.network.summary
        assert isinstance(full, vgg.FullyConnected)
        candidate.graph.network.summary = LowRank(full, rank)
        return candidate

    def changed(self, kind: str, words: str, card: Card) -> Self:
        """A copy, which the caller may alter."""
        graph = Graph(copy.deepcopy(self.graph.network), card).eval()
        return replace(self, graph=graph, changes={**self.changes, kind: words}, exported=None)
