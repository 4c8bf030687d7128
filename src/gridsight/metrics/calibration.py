"""How well a classifier's scores match its accuracy, and temperature scaling (Guo et al., 2017)."""

import numpy as np
from numpy.typing import NDArray

from gridsight.core.arrays import Flags, Floats, Indices

_BINS = 15
_PRIOR_IMAGES = 2
"""The weight of a prior that favours a temperature of 1. Without it, no mistakes would mean certainty."""
_LIMIT = 8
_NEWTON_STEPS = 20


def calibration_error(confidences: Floats, right: Flags) -> float:
    """The expected gap between the best class's (N,) scores and how often it is `right`."""
    return float(np.abs(calibration_gaps(confidences, right).sum(axis=0)).sum() / len(right))


def calibration_gaps(confidences: Floats, right: Flags) -> NDArray[np.float64]:
    """(N, bins) each image's score less its being right, in the column of that score's bin."""
    bins = (confidences * _BINS).astype(int).clip(max=_BINS - 1)
    return np.eye(_BINS)[bins] * (confidences - right)[:, None]


def fit_temperature(logits: Floats, labels: Indices) -> float:
    """The divisor of (N, classes) logits that minimises the cross-entropy of (N,) labels."""
    of_labels, inverse = logits[np.arange(len(labels)), labels].sum(dtype=np.float64), 1.0
    # The loss is convex in the inverse temperature.
    for _ in range(_NEWTON_STEPS):
        probabilities = softmax(logits * inverse)
        means = (probabilities * logits).sum(axis=1, keepdims=True)
        slope = means.sum(dtype=np.float64) - of_labels + _PRIOR_IMAGES * (1 - 1 / inverse)
        curvature = (probabilities * (logits - means) ** 2).sum(dtype=np.float64) + _PRIOR_IMAGES / inverse**2
        step = float(np.clip(slope / curvature, -inverse / 2, inverse / 3))
        previous, inverse = inverse, min(max(inverse - step, 1 / _LIMIT), _LIMIT)
        if abs(inverse - previous) < 1e-3 * inverse:
            break
    return 1 / inverse


def softmax(logits: Floats) -> Floats:
    """Along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers
