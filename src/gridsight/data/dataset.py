"""The one type that every reader yields and everything else consumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from gridsight.core.arrays import Flags, Floats, Indices


class Sample(NamedTuple):
    """One image and its labels."""

    path: Path
    labels: Indices
    """Positions in `Dataset.classes`: (1,) for classification, (N,) with one per box for detection."""
    boxes: Floats
    """(N, 4) corners x1, y1, x2, y2 in pixels of the upright image; (0, 4) for classification."""
    ignored: Flags
    """(N,) crowd and `difficult` boxes, which count neither for nor against a model."""


@dataclass(frozen=True)
class Split:
    samples: Sequence[Sample]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Sample:
        return self.samples[index]

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)


@dataclass(frozen=True)
class Dataset:
    source: Path
    task: Literal["classification", "detection"]
    format: str
    classes: tuple[str, ...]
    splits: dict[str, Split]
    """Some of `train`, `val` and `test`, or just `all`."""
