"""How far along a run is: by steps, which never depends on timing, or by the clock."""

import time
from typing import Protocol


class Pace(Protocol):
    validations: int
    """How many are spread evenly over the run; the last comes at its end."""

    def done(self, steps: int, validations: int) -> float:
        """The fraction of training behind us after this many steps and validations; 1 ends the run."""


class StepPace:
    def __init__(self, steps: int, validations: int) -> None:
        self._steps = steps
        self.validations = min(validations, steps)

    def done(self, steps: int, validations: int) -> float:
        return steps / self._steps


class ClockPace:
    """Ends so that the last validation is over by `deadline`, a `time.monotonic` reading."""

    def __init__(self, deadline: float, validations: int, validation_seconds: float) -> None:
        self.validations = validations
        self._deadline = deadline
        self._validation_seconds = validation_seconds
        self._training_seconds = 0.0
        self._last_call = time.monotonic()
        self._last_validations = 0

    def done(self, steps: int, validations: int) -> float:
        now = time.monotonic()
        interval, self._last_call = now - self._last_call, now
        if validations > self._last_validations:
            self._last_validations, self._validation_seconds = validations, interval
        else:
            self._training_seconds += interval
        if steps == 0:
            return 0
        left = self._deadline - now - max(1, self.validations - validations) * self._validation_seconds
        if left < self._training_seconds / steps:
            return 1
        return self._training_seconds / (self._training_seconds + left)
