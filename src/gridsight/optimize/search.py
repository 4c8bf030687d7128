"""The order in which savings are tried. Each is kept if it passes, and the next is tried on top of it."""

import time
from collections.abc import Callable, Iterator

from gridsight.optimize.candidates import Candidate
from gridsight.optimize.trials import Trial, TrialRunner

FineTune = Callable[[Candidate, float], Candidate | None]
"""Trains a candidate until a `time.monotonic` reading. None if that fails."""

_FLOAT_SHARES = (0, 0.25, 0.5)
_RANKS = (1024, 256)
_SHORTEST_ROUND_SECONDS = 20
_TRAINING_ROUNDS = 3
_FIRST_TUNED_SHARE = {"classification": 0.67, "detection": 0.8}
"""Of the side. Placing boxes needs more of the pixels than naming an image does."""
_SECONDS_PER_CANDIDATE = 8
"""To make and export one, which the last trial may not have had to do."""
_SPARE_TRIALS = 2
"""Time for these is kept back, in case nothing is confirmed."""


class Search:
    def __init__(
        self, original: Candidate, runner: TrialRunner, fine_tune: FineTune | None, end: float
    ) -> None:
        self._original, self._runner, self._fine_tune, self._end = original, runner, fine_tune, end
        self._untried_shares = iter(_FLOAT_SHARES)
        self._float_share: float = 1

    def finalists(self) -> Iterator[Trial]:
        """What passed, fastest first. Whoever wants more gets int8 with more layers in float."""
        self._find_int8()
        self._take_out_work()
        passed = [trial for trial in self._runner.trials if trial.verdict.passes]
        yield from sorted(passed, key=lambda trial: -trial.images_per_second)
        while self._find_int8():
            yield self._runner.trials[-1]

    def _find_int8(self) -> bool:
        for share in self._untried_shares:
            if self._has_time() and self._runner.run(self._original, share).passes:
                self._float_share = share
                return True
        return False

    def _take_out_work(self) -> None:
        best = original = self._original
        best = self._last_to_pass(best, map(original.with_proposals, original.fewer_proposals()))
        if original.has_fully_connected_layers and self._has_time():
            # Even if it fails as it is, it is what smaller inputs and distillation start from.
            mildest = original.with_rank(_RANKS[0])
            if self._is_clear(best := mildest):
                best = self._last_to_pass(mildest, map(original.with_rank, _RANKS[1:]))
        best = self._last_to_pass(best, map(best.at, original.smaller_sides()))
        if self._fine_tune and (sides := [side for side in original.smaller_sides() if side < best.side]):
            self._fine_tune_smaller(self._fine_tune, best, sides)

    def _last_to_pass(self, best: Candidate, candidates: Iterator[Candidate]) -> Candidate:
        while self._has_time() and (candidate := next(candidates, None)) and self._is_clear(candidate):
            best = candidate
        return best

    def _fine_tune_smaller(self, fine_tune: FineTune, student: Candidate, sides: list[int]) -> None:
        """Each round goes on from the last: a size down if that one passed, or else a size up."""
        first = _FIRST_TUNED_SHARE[student.card.task] * self._original.side
        position = sum(side > first for side in sides)
        for rounds_left in range(_TRAINING_ROUNDS, 0, -1):
            trial = self._runner.seconds_per_trial
            seconds = (self._seconds_left() - _SPARE_TRIALS * trial) / rounds_left - trial
            if seconds < _SHORTEST_ROUND_SECONDS:
                continue
            position = min(max(position, 0), len(sides) - 1)
            if not (tuned := fine_tune(student.at(sides[position]), time.monotonic() + seconds)):
                return
            student = tuned
            position += 1 if self._is_clear(student) else -1

    def _is_clear(self, candidate: Candidate) -> bool:
        return self._runner.run(candidate, self._float_share).clearly

    def _has_time(self) -> bool:
        return self._seconds_left() > self._runner.seconds_per_trial + _SECONDS_PER_CANDIDATE

    def _seconds_left(self) -> float:
        return self._end - time.monotonic()
