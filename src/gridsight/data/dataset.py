"""The one type that every reader yields and everything else consumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.core.card import TaskName
from gridsight.core.geometry import areas
from gridsight.data.paths import PathColumn
from gridsight.data.problems import Problem


class Sample(NamedTuple):
    """One image and its labels."""

    path: Path
    labels: Indices
    """(N,) positions in `Dataset.classes`: one per box, or the image's classes, of which most have one."""
    boxes: Floats
    """(N, 4) corners x1, y1, x2, y2 in pixels of the upright image; (0, 4) for classification."""
    ignored: Flags
    """(N,) crowd and `difficult` boxes, which count neither for nor against a model."""


@dataclass(frozen=True, eq=False)
class Split:
    """Images and their labels as columns. Image i owns the rows `offsets[i]:offsets[i + 1]`."""

    paths: PathColumn
    sizes: Indices
    """(images, 2) upright width and height in pixels; zeros for classification."""
    offsets: Indices
    """(images + 1,)"""
    labels: Indices
    """(rows,) positions in `Dataset.classes`."""
    boxes: Floats
    """(rows, 4) corners in pixels of the upright image; (0, 4) for classification."""
    ignored: Flags
    """(rows,)"""
    origins: PathColumn
    """The file that labels each image."""
    lines: NDArray[np.int32]
    """(rows,) each row's line in that file; 0 where the format has no useful lines."""

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample:
        index = range(len(self))[index]
        rows = slice(self.offsets[index], self.offsets[index + 1])
        # Copies, so that augmenting a sample in place cannot change the dataset.
        return Sample(
            self.paths[index], self.labels[rows].copy(), self.boxes[rows].copy(), self.ignored[rows].copy()
        )

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))

    def has_one_label_each(self) -> bool:
        return bool((np.diff(self.offsets) == 1).all())

    def presence(self, labels: Indices, classes: int) -> Flags:
        """(images, classes) which of (rows,) `labels` each image has."""
        present = np.zeros((len(self), classes), bool)
        present[self.owners(), labels] = True
        return present

    def owners(self) -> Indices:
        """(rows,) the image that each row belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def box_sides(self) -> Floats:
        """(rows,) the square root of each box's area, in pixels."""
        return np.sqrt(areas(self.boxes))

    def subset(self, indices: Sequence[int] | Indices) -> Self:
        """The images at `indices`, in that order."""
        chosen = np.asarray(indices, np.int64)
        counts = np.diff(self.offsets)[chosen]
        offsets = offsets_of(counts)
        rows = np.repeat(self.offsets[:-1][chosen] - offsets[:-1], counts) + np.arange(offsets[-1])
        return replace(
            self._with_rows(rows, offsets),
            paths=self.paths.subset(chosen),
            sizes=self.sizes[chosen],
            origins=self.origins.subset(chosen),
        )

    def joined(self, other: Self) -> Self:
        """These images, then the other's."""
        columns = ("sizes", "labels", "boxes", "ignored", "lines")
        return replace(
            self,
            paths=self.paths.joined(other.paths),
            origins=self.origins.joined(other.origins),
            offsets=np.concatenate([self.offsets, self.offsets[-1] + other.offsets[1:]]),
            **{name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in columns},
        )

    def keeping(self, rows: Flags) -> Self:
        """The same images with only the marked rows."""
        counts = np.bincount(self.owners()[rows], minlength=len(self))
        return self._with_rows(np.flatnonzero(rows), offsets_of(counts))

    def _with_rows(self, rows: Indices, offsets: Indices) -> Self:
        return replace(
            self,
            offsets=offsets,
            labels=self.labels[rows],
            boxes=self.boxes[rows] if len(self.boxes) else self.boxes,
            ignored=self.ignored[rows],
            lines=self.lines[rows],
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Path
    task: TaskName
    format: str
    classes: tuple[str, ...]
    splits: dict[str, Split]
    """Some of `train`, `val` and `test`, or just `all`."""
    problems: tuple[Problem, ...] = field(default=(), repr=False)
    """What was repaired, left out or found suspect on the way."""

    @property
    def name(self) -> str | None:
        """What a file that is passed around may call it. A home folder's name is its user's."""
        source = self.source.resolve()
        return None if source == Path.home().resolve() else source.name


def offsets_of(counts: Indices) -> Indices:
    """(N + 1,) where each of N runs of the given lengths starts, and where the last one ends."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts)])
