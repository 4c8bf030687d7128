"""An engine runs a model's graph. Each one imports its runtime only when its own module is imported."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, Protocol, TypeAlias

from numpy.typing import NDArray

from gridsight.core.arrays import Pixels

EngineName: TypeAlias = Literal["auto", "torch", "openvino", "onnxruntime"]
Precision: TypeAlias = Literal["auto", "float32"]

Outputs: TypeAlias = tuple[NDArray[Any], ...]
"""The graph's outputs for one image, without the batch axis: logits, or boxes, scores and labels."""


class Engine(Protocol):
    name: str

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        """Outputs for each (H, W, 3) image, in order. It may read a few images ahead. Thread-safe."""
