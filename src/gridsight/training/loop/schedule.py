"""How the learning rate moves over a run."""

import math
from collections.abc import Sequence

from gridsight.training.recipes.settings import Schedule

_HELD_UNTIL = 0.25
"""The fraction of a run after which a `linear` rate starts to fall."""
_CUT = 0.1


def rate_share(schedule: Schedule, done: float, scores: Sequence[float]) -> float:
    """The share of the peak rate at the fraction `done` of a run, after the validation `scores` so far."""
    rising = max(done / schedule.warmup, 0.01) if schedule.warmup else 1
    if schedule.shape == "linear":
        return min(rising, 1, (1 - done) / (1 - _HELD_UNTIL))
    if schedule.shape == "steps":
        return min(rising, _CUT ** sum(done >= cut for cut in schedule.cuts))
    plateaus, _ = _plateaus(scores, schedule.patience)
    return min(rising, _CUT ** min(plateaus, schedule.most_cuts))


def validations_until_stop(schedule: Schedule, scores: Sequence[float]) -> float:
    """How many more validations would end the run, if none of them were better."""
    if schedule.shape != "plateau" or not schedule.stop:
        return math.inf
    plateaus, waited = _plateaus(scores, schedule.patience)
    return (schedule.most_cuts + 1 - plateaus) * schedule.patience - waited + (not scores)


def _plateaus(scores: Sequence[float], patience: int) -> tuple[int, int]:
    """How many there have been, and how many validations the next has lasted so far."""
    count, waited, best = 0, 0, -math.inf
    for score in scores:
        waited, best = (0, score) if score > best else (waited + 1, best)
        if waited == patience:
            count, waited = count + 1, 0
    return count, waited
