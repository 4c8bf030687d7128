"""From boxes as label files have them to ordered, clipped, non-empty boxes on the upright image."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.data.dataset import Split
from gridsight.data.problems import Kind, Problem

_ROUNDING = 0.01
"""Pixels. Fractions written with six decimals overshoot an edge by less, which is not worth telling."""


def fit_boxes(split: Split, sizes: Indices, orientations: Indices) -> tuple[Split, list[Problem]]:
    """Repair a split as read, and say what was changed.

    `sizes` (images, 2) and `orientations` (images,) come from the images, with zeros for unreadable ones.
    """
    owners, stated, readable = split.owners(), split.sizes, orientations > 0
    finite = np.all(np.isfinite(split.boxes), axis=1)
    boxes = np.where(finite[:, None], split.boxes, 0)
    problems = list(_about_boxes(split, ~finite, Kind.MALFORMED, "has a coordinate that is not a number"))
    for source in np.unique(split.sources):
        rows = (split.sources == source)[owners] & ~split.relative
        if 0 < np.abs(boxes[rows]).max(initial=0) <= 1 and sizes.max() > 1:
            message = "every box lies within the first pixel: this format needs pixels, not fractions"
            problems.append(Problem(Kind.MALFORMED, split.origins[owners[rows.argmax()]], message))

    sizes = np.where(readable[:, None], sizes, _stand_in_sizes(stated, boxes, owners))
    limits = np.tile(sizes[owners], 2).astype(np.float32)
    np.multiply(boxes, limits, out=boxes, where=split.relative[:, None])
    split = replace(split, boxes=boxes.copy(), sizes=sizes, relative=np.zeros_like(split.relative))

    differs = readable & stated.all(axis=1) & (stated != sizes).any(axis=1)
    sideways = differs & (orientations >= 5) & (stated[:, ::-1] == sizes).all(axis=1)
    problems += _about_sizes(split, stated, differs, sideways)

    swapped = np.any(boxes[:, :2] > boxes[:, 2:], axis=1)
    rows = sideways[owners]
    boxes[rows] = _turned(boxes[rows], orientations[owners[rows]], limits[rows])
    ordered = np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    clipped = ordered.clip(0, limits)
    kept = np.all(clipped[:, 2:] > clipped[:, :2], axis=1)
    outside = (np.abs(clipped - ordered) > _ROUNDING).any(axis=1)
    problems += _about_boxes(
        split, swapped & kept, Kind.REORDERED, "has swapped corners, which are reordered"
    )
    problems += _about_boxes(split, outside & kept, Kind.CLIPPED, "reaches past the edge, and is clipped")
    problems += _about_boxes(
        split, finite & ~kept, Kind.EMPTY_BOX, "has no area in the image, and is left out"
    )
    return replace(split, boxes=clipped).keeping(kept), problems


def _stand_in_sizes(stated: Indices, boxes: Floats, owners: Indices) -> Indices:
    """Sizes that hold the boxes, so that an unreadable image keeps its objects for a scorer to count."""
    sizes = np.maximum(stated, 1)
    reach = np.maximum(boxes[:, :2], boxes[:, 2:]).clip(0, 2**31)
    np.maximum.at(sizes, owners, np.ceil(reach).astype(np.int64))
    return sizes


def _turned(boxes: Floats, orientations: Indices, limits: Floats) -> Floats:
    """Boxes in the stored frame of images with EXIF orientation 5 to 8, in the upright frame."""
    exchanged = boxes[:, [1, 0, 3, 2]]
    mirrored = np.stack([np.isin(orientations, (6, 7)), np.isin(orientations, (7, 8))] * 2, axis=1)
    return np.where(mirrored, limits - exchanged, exchanged)


def _about_sizes(split: Split, stated: Indices, differs: Flags, sideways: Flags) -> Iterator[Problem]:
    for index in np.flatnonzero(differs).tolist():
        given, real = ("{}x{}".format(*sizes[index]) for sizes in (stated, split.sizes))
        start = f"gives {split.paths[index].name} as {given}, but it is {real}"
        if sideways[index]:
            yield Problem(
                Kind.TURNED, split.origins[index], f"{start} when upright: the boxes are turned too"
            )
        else:
            yield Problem(Kind.WRONG_SIZE, split.origins[index], f"{start}: the boxes are taken as they are")


def about_box(split: Split, row: int, kind: Kind, predicate: str) -> Problem:
    """A problem at the file and line that one box came from."""
    image = int(np.searchsorted(split.offsets, row, side="right")) - 1
    corners = ", ".join(f"{corner:g}" for corner in split.boxes[row].tolist())
    message = f"the box ({corners}) of {split.paths[image].name} {predicate}"
    return Problem(kind, split.origins[image], message, int(split.lines[row]))


def _about_boxes(split: Split, rows: Flags, kind: Kind, predicate: str) -> Iterator[Problem]:
    return (about_box(split, row, kind, predicate) for row in np.flatnonzero(rows).tolist())
