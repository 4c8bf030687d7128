"""Overlapping tiles over a large image, and their detections joined again with no doubles at the seams."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Flags, Floats
from gridsight.core.geometry import pairwise_iou
from gridsight.metrics.scores import ImageDetections

type Window = tuple[int, int, int, int]

_OVERLAP = 1 / 3
_EDGE = 0.015
"""A box that ends within this fraction of a tile's side from its edge is taken to be cut by it."""
_SAME_OBJECT_IOU = 0.5
_FURTHEST_NEIGHBOUR = 2
"""In rows or columns. Evenly spread tiles can overlap by more than half, and so reach past the next."""


class Grid(NamedTuple):
    """Tiles in pixels, row by row."""

    windows: list[Window]
    columns: int


def tile_grid(size: tuple[int, int], side: int) -> Grid:
    """The fewest evenly spread tiles of `side` pixels that cover an image and overlap by a third."""
    spans = []
    for length in size:
        count = 1 + max(0, math.ceil((length - side) / (side * (1 - _OVERLAP))))
        starts = np.linspace(0, max(0, length - side), count).round().astype(int).tolist()
        spans.append([(start, min(start + side, length)) for start in starts])
    return Grid([(x1, y1, x2, y2) for y1, y2 in spans[1] for x1, x2 in spans[0]], len(spans[0]))


def join_tiles(grid: Grid, detections: Sequence[ImageDetections]) -> ImageDetections:
    """One detection per object, best first, from each tile's detections in the whole image's pixels."""
    boxes, labels, scores = (np.concatenate(column) for column in zip(*detections, strict=True))
    starts = np.cumsum([0, *(len(found.scores) for found in detections)])
    cut = np.concatenate(
        [_is_cut(found.boxes, window, grid) for found, window in zip(detections, grid.windows, strict=True)]
    )
    tiles = np.repeat(np.arange(len(detections)), np.diff(starts))
    superseded = np.zeros(len(scores), dtype=bool)
    twins: list[list[int]] = [[] for _ in scores]
    for tile, other in _neighbours(grid):
        mine, theirs = (np.arange(starts[at], starts[at + 1]) for at in (tile, other))
        # A piece that lies well inside another tile is seen whole there, or not worth reporting.
        superseded[mine] |= cut[mine] & ~_is_cut(boxes[mine], grid.windows[other], grid)
        # Two tiles can only be expected to agree on the part of an object that both of them see.
        corners = np.array([grid.windows[tile], grid.windows[other]])
        low, high = np.tile(corners[:, :2].max(axis=0), 2), np.tile(corners[:, 2:].min(axis=0), 2)
        overlap = pairwise_iou(boxes[mine].clip(low, high), boxes[theirs].clip(low, high))
        overlap *= labels[mine, None] == labels[theirs]
        for row in np.flatnonzero(overlap.max(axis=1, initial=0) > _SAME_OBJECT_IOU):
            twins[mine[row]].append(theirs[overlap[row].argmax()])

    taken, kept = superseded.copy(), []
    for leader in np.lexsort((-scores, cut)):  # Whole boxes before pieces, then the best first.
        if taken[leader]:
            continue
        group, taken[leader] = [leader], True
        for member in group:
            for twin in twins[member]:
                # A tile sees an object once, so a second box from the same tile is another object.
                if not taken[twin] and tiles[twin] not in tiles[group]:
                    taken[twin] = True
                    group.append(twin)
        if cut[leader]:  # No tile saw all of it.
            boxes[leader] = (*boxes[group, :2].min(axis=0), *boxes[group, 2:].max(axis=0))
        kept.append(leader)
    best = sorted(kept, key=lambda row: -scores[row])
    return ImageDetections(boxes[best], labels[best], scores[best])


def _is_cut(boxes: Floats, window: Window, grid: Grid) -> Flags:
    """Whether each box reaches or passes an edge of `window` that is not the image's own."""
    start, end, whole = np.array(window[:2]), np.array(window[2:]), grid.windows[-1][2:]
    margin = _EDGE * (end - start)
    return (
        ((boxes[:, :2] < start + margin) & (start > 0)) | ((boxes[:, 2:] > end - margin) & (end < whole))
    ).any(axis=1)


def _neighbours(grid: Grid) -> list[tuple[int, int]]:
    """Ordered pairs of tiles that may overlap."""
    rows, reach = len(grid.windows) // grid.columns, range(-_FURTHEST_NEIGHBOUR, _FURTHEST_NEIGHBOUR + 1)
    return [
        (row * grid.columns + column, (row + down) * grid.columns + column + across)
        for row, column, down, across in itertools.product(range(rows), range(grid.columns), reach, reach)
        if (down or across) and 0 <= row + down < rows and 0 <= column + across < grid.columns
    ]
