"""The upright box that encloses each kind of shape."""

import math
from collections.abc import Sequence

type Box = tuple[float, float, float, float]
"""x1, y1, x2, y2"""


def around_points(xs: Sequence[float], ys: Sequence[float]) -> Box:
    if not xs or len(xs) != len(ys):
        raise ValueError("the shape needs an x and a y for each of its points")
    return min(xs), min(ys), max(xs), max(ys)


def around_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around_rotated(box: Sequence[float], degrees: float) -> Box:
    """For a box that is turned about its centre."""
    left, top, right, bottom = box
    if not degrees:
        return left, top, right, bottom
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = abs(right - left), abs(bottom - top)
    return around_centre(
        (left + right) / 2, (top + bottom) / 2, width * cos + height * sin, width * sin + height * cos
    )


def around_ellipse(x: float, y: float, across: float, down: float, degrees: float = 0) -> Box:
    """`across` and `down` are the radii before it is turned."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return around_centre(
        x, y, 2 * math.hypot(across * cos, down * sin), 2 * math.hypot(across * sin, down * cos)
    )
