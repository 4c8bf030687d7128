"""How far along a run is: by steps, which never depends on timing, or by the clock."""

import time
from typing import Protocol

from gridsight.training.storage.records import Standing


class Pace(Protocol):
    def done(self, steps: int, validations: int) -> float:
        """The fraction of training behind us after this many steps and validations; 1 ends the run."""


class StepPace:
    def __init__(self, steps: int) -> None:
        self._steps = steps

    def done(self, steps: int, validations: int) -> float:
        return steps / self._steps


class ClockPace:
    """Goes on from `standing` so that the last validation ends by `deadline`, a `time.monotonic` reading."""

    def __init__(self, deadline: float, validation_seconds: float, standing: Standing) -> None:
        self._deadline, self._validation_seconds = deadline, validation_seconds
        self._first_done, self._first_steps, self._planned = (
            standing.done,
            standing.steps,
            standing.validations,
        )
        self._training_seconds = self._first_step_seconds = 0.0
        self._last_call = time.monotonic()
        self._last_validations = len(standing.history)

    def done(self, steps: int, validations: int) -> float:
        now = time.monotonic()
        interval, self._last_call = now - self._last_call, now
        if validations > self._last_validations:
            self._last_validations, self._validation_seconds = validations, interval
        else:
            self._training_seconds += interval
            if steps == self._first_steps + 1:
                self._first_step_seconds = self._training_seconds
        if steps == self._first_steps:
            return self._first_done
        left = self._deadline - now - max(1, self._planned - validations) * self._validation_seconds
        if left < self._training_seconds / (steps - self._first_steps):
            return 1
        # The first step also compiles, which would otherwise use up the schedule's warm-up.
        spent = self._training_seconds - self._first_step_seconds
        return self._first_done + (1 - self._first_done) * spent / (spent + left)
