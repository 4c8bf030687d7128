"""Top-1, top-5 and balanced accuracy."""

import numpy as np

from gridsight.core.arrays import Indices
from gridsight.metrics.scores import Scores


def score_classification(ranked: Indices, truth: Indices, classes: int) -> Scores:
    """Score (N, k) predicted classes, best first, against (N,) labels. k is at least 5, or every class."""
    hits = {f"top{k}": (ranked[:, :k] == truth[:, None]).any(axis=1) for k in (1, 5)}
    counts = np.bincount(truth, minlength=classes).tolist()
    right = {name: np.bincount(truth, hit, classes).tolist() for name, hit in hits.items()}
    per_class = [
        {"images": count, **{name: right[name][label] / count if count else None for name in hits}}
        for label, count in enumerate(counts)
    ]
    recalls = [correct / count for correct, count in zip(right["top1"], counts, strict=True) if count]
    overall = {name: float(hit.mean()) for name, hit in hits.items()}
    return Scores({**overall, "balanced": float(np.mean(recalls))}, per_class)
