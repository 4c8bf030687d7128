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

_PER_IMAGE = ("sizes", "groups", "sources", "label_set_ids")
_PER_ROW = ("labels", "ignored", "lines", "relative")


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
    relative: Flags
    """(rows,) boxes that are still fractions of the image. There are none once the boxes are fitted."""
    groups: Indices
    """(images,) equal for images of one patient, camera or the like, in any split; 0 for no group."""
    sources: NDArray[np.uint16]
    """(images,) positions in `Dataset.sources`."""
    label_set_ids: NDArray[np.int32]
    """(images,) rows of `label_sets`."""
    label_sets: Flags | None = None
    """(sets, classes) the classes that an image was checked for. None if every image was, for every class."""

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

    def labelled(self, classes: int, images: Sequence[int] | Indices | slice = slice(None)) -> Flags:
        """(images, classes) False where nobody looked for the class, so that its absence means nothing."""
        ids = self.label_set_ids[images]
        return np.ones((len(ids), classes), bool) if self.label_sets is None else self.label_sets[ids]

    def checked_for(self, labelled: Flags) -> Self:
        """The same images, of which `labelled` is to give this (images, classes) array."""
        label_sets, ids = np.unique(labelled, axis=0, return_inverse=True)
        return replace(
            self,
            label_sets=None if labelled.all() else label_sets,
            label_set_ids=ids.ravel().astype(np.int32),
        )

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
            self.with_rows(rows, offsets),
            paths=self.paths.subset(chosen),
            origins=self.origins.subset(chosen),
            **{name: getattr(self, name)[chosen] for name in _PER_IMAGE},
        )

    def joined(self, other: Self) -> Self:
        """These images, then the other's."""
        label_sets = None
        if known := [split.label_sets for split in (self, other) if split.label_sets is not None]:
            every_class = np.ones_like(known[0][:1])
            ours, theirs = (
                every_class if one.label_sets is None else one.label_sets for one in (self, other)
            )
            label_sets = np.concatenate([ours, theirs])
            other = replace(other, label_set_ids=other.label_set_ids + np.int32(len(ours)))
        columns = (*_PER_IMAGE, *_PER_ROW, "boxes")
        return replace(
            self,
            paths=self.paths.joined(other.paths),
            origins=self.origins.joined(other.origins),
            offsets=np.concatenate([self.offsets, self.offsets[-1] + other.offsets[1:]]),
            label_sets=label_sets,
            **{name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in columns},
        )

    def keeping(self, rows: Flags) -> Self:
        """The same images with only the marked rows."""
        counts = np.bincount(self.owners()[rows], minlength=len(self))
        return self.with_rows(np.flatnonzero(rows), offsets_of(counts))

    def merged(self, targets: Indices) -> Self:
        """With each image's rows given to the image at `targets`, and only those images left."""
        owners = targets[self.owners()]
        offsets = offsets_of(np.bincount(owners, minlength=len(self)))
        # A moved row's line is not one of its new image's label file.
        split = replace(self, lines=np.where(owners == self.owners(), self.lines, np.int32(0)))
        return split.with_rows(np.argsort(owners, kind="stable"), offsets).subset(np.unique(targets))

    def with_rows(self, rows: Indices, offsets: Indices) -> Self:
        """The same images with these rows, shared out by `offsets`."""
        return replace(
            self,
            offsets=offsets,
            boxes=self.boxes[rows] if len(self.boxes) else self.boxes,
            **{name: getattr(self, name)[rows] for name in _PER_ROW},
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Path
    """The folder or file that was read; of several, the first."""
    task: TaskName
    format: str
    classes: tuple[str, ...]
    splits: dict[str, Split]
    """Some of `train`, `val` and `test`, or just `all`."""
    problems: tuple[Problem, ...] = field(default=(), repr=False)
    """What was repaired, left out or found suspect on the way."""
    other_sources: tuple[Path, ...] = ()

    @property
    def sources(self) -> tuple[Path, ...]:
        return (self.source, *self.other_sources)

    @property
    def title(self) -> str:
        """What a message calls it."""
        return " + ".join(map(str, self.sources))

    @property
    def name(self) -> str | None:
        """What a file that is passed around may call it. A home folder's name is its user's."""
        sources = [source.resolve() for source in self.sources]
        name = "+".join(source.name for source in sources if source != Path.home().resolve())
        return name.encode(errors="replace").decode() or None


def offsets_of(counts: Indices) -> Indices:
    """(N + 1,) where each of N runs of the given lengths starts, and where the last one ends."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(counts)])
