"""An engine runs a model's graph. Each one imports its runtime only when its own module is imported."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from gridsight.core.arrays import Pixels

Outputs: TypeAlias = tuple[NDArray[Any], ...]
"""One image's, without the batch axis: logits, or boxes, scores and labels; and last, its features."""


class Engine(Protocol):
    name: str

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        """Outputs for each (H, W, 3) image, in order. It may read a few images ahead. Thread-safe."""
