"""Box arithmetic in NumPy, for the parts that run without torch. Boxes are corners x1, y1, x2, y2."""

import numpy as np

from gridsight.core.arrays import Floats


def areas(boxes: Floats) -> Floats:
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)


def intersections(first: Floats, second: Floats) -> Floats:
    """(M, 4) and (N, 4) boxes to the (M, N) areas that they share."""
    a, b = first[:, None], second[None]
    return (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=-1)


def pairwise_iou(first: Floats, second: Floats) -> Floats:
    """(M, 4) and (N, 4) boxes to (M, N) overlaps; 0 where both are empty."""
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared).clip(1e-12)
