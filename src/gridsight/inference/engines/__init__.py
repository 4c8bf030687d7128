"""An engine runs a model's graph. Each one imports its runtime only when its own module is imported."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from gridsight.core.arrays import Pixels
from gridsight.core.errors import GridsightError

type Outputs = tuple[NDArray[Any], ...]
"""One image's, without the batch axis: logits, or boxes, scores and labels; and last, its features."""


class Engine(Protocol):
    name: str

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        """Outputs for each (H, W, 3) image, in order. It may read a few images ahead. Thread-safe."""


def require_size(allowed: Sequence[object], shape: Sequence[int]) -> None:
    """`allowed` is the height and width that a network takes: a number where it takes no other."""
    if any(isinstance(side, int) and side != given for side, given in zip(allowed, shape[:2], strict=True)):
        raise GridsightError(
            f"this network takes only {allowed[1]}x{allowed[0]} pixels; leave out --scales and dense --views"
        )
