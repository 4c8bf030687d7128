"""How doubtful each image's label is, judged by predictions that were made without seeing that label."""

from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Flags, Floats
from gridsight.metrics.calibration import fit_temperature, softmax
from gridsight.metrics.scores import NO_CLASS

_PENALTIES = (0.03, 0.1, 0.3, 1, 3, 10)
"""For ridge regression, in units of the embeddings' total variance."""
_LOGITS_PER_UNIT = 8
"""About what turns a regression on ones and zeros into logits. The temperature finds the rest."""


class Doubt(NamedTuple):
    image: int
    label: int
    suggested: int
    """Either class may be `NO_CLASS`, where an image can have any number."""
    score: float
    """The suggestion's probability less the label's, from -1 to 1."""


def doubts(probabilities: Floats, present: Flags, labelled: Flags, *, multi_label: bool) -> list[Doubt]:
    """Each image's most doubtful label, from three (N, classes) arrays."""
    rows = np.arange(len(present))
    if multi_label:
        margins = np.where(labelled, 2 * np.abs(probabilities - present) - 1, -1)
        worst = margins.argmax(axis=1)
        has, scores = present[rows, worst], margins[rows, worst]
        labels, suggested = np.where(has, worst, NO_CLASS), np.where(has, NO_CLASS, worst)
    else:
        labels, suggested = present.argmax(axis=1), np.where(present, -1, probabilities).argmax(axis=1)
        scores = probabilities[rows, suggested] - probabilities[rows, labels]
    return list(map(Doubt, rows.tolist(), labels.tolist(), suggested.tolist(), scores.tolist(), strict=True))


def leave_one_out(embeddings: Floats, present: Flags, *, multi_label: bool) -> Floats:
    """(N, classes) each image's probabilities by a linear probe that is fitted to all the other images.

    Ridge regression gives all N in closed form: left-out residual = fitted residual / (1 - leverage).
    """
    centred = (embeddings - embeddings.mean(axis=0)).astype(np.float64)
    centred /= max(np.sqrt((centred**2).sum() / len(centred)), 1e-12)
    if len(centred) < centred.shape[1]:
        variances, vectors = np.linalg.eigh(centred @ centred.T)
        components = vectors * np.sqrt(variances.clip(0))
    else:
        variances, vectors = np.linalg.eigh(centred.T @ centred)
        components = centred @ vectors
    targets = present - present.mean(axis=0)
    projected = components.T @ targets

    def residuals(penalty: float) -> Floats:
        scaled = components / (variances + penalty)
        leverages = 1 / len(centred) + (scaled * components).sum(axis=1, keepdims=True)
        return np.asarray((targets - scaled @ projected) / (1 - leverages), np.float32)

    predicted = present - min(map(residuals, _PENALTIES), key=lambda errors: float((errors**2).sum()))
    if multi_label:
        return predicted.clip(0, 1)
    logits = _LOGITS_PER_UNIT * predicted
    return softmax(logits / fit_temperature(logits, present.argmax(axis=1)))
