"""Lines and ticks as fractions of a plot, for the template to draw in SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gridsight.metrics.curves import Curve

Points = list[tuple[float, float]]
Ticks = list[tuple[float, str]]

_MOST_POINTS = 150
_ZERO_TO_ONE = [(0.0, "0"), (0.5, "0.5"), (1.0, "1")]


class Chart(NamedTuple):
    title: str
    x_name: str
    x_ticks: Ticks
    y_ticks: Ticks
    lines: dict[str, Points]
    dot: tuple[float, float] | None = None
    note: str = ""


def over_steps(title: str, series: Mapping[str, Sequence[tuple[float, float]]], top: float | None) -> Chart:
    """`top` is the highest value that there can be, if there is one."""
    steps, values = np.concatenate(list(series.values())).T
    right, top = max(steps.max(), 1), top or max(values.max(), 1e-6)
    lines = {name: [(step / right, value / top) for step, value in one] for name, one in series.items()}
    return Chart(title, "step", _ticks(right, whole=True), _ticks(top, whole=False), lines)


def precision_and_recall(title: str, curve: Curve, dot: tuple[float, float], note: str) -> Chart:
    recall, precision = curve.hits.cumsum() / curve.objects, curve.precision
    # Between two hits the curve only falls straight down, so the hits and the points before them are enough.
    corners = np.flatnonzero(curve.hits | np.append(curve.hits[1:], False)[: len(curve.hits)])
    shown = corners[np.unique(np.linspace(0, len(corners) - 1, min(len(corners), _MOST_POINTS)).astype(int))]
    points = list(zip(recall[shown].tolist(), precision[shown].tolist(), strict=True))
    line = [(0.0, points[0][1]), *points] if points else []
    return Chart(title, "recall", _ZERO_TO_ONE, _ZERO_TO_ONE, {"precision": line}, dot, note)


def _ticks(highest: float, *, whole: bool) -> Ticks:
    """Three to five round values from 0."""
    decade = 10.0 ** math.floor(math.log10(highest / 4))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor * 4.5 > highest)
    step = max(step, 1) if whole else step
    values = np.arange(0, highest * 1.0001, step).tolist()
    return [(value / highest, f"{value:,.0f}" if whole else f"{value:.3g}") for value in values]
