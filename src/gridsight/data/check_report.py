"""What `check` tells about a dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gridsight.core.card import TaskName
from gridsight.data.dataset import Dataset, Split
from gridsight.data.problems import Kind, Problem

_PERCENTILES = {"min": 0, "p10": 10, "median": 50, "p90": 90, "max": 100}


class Count(NamedTuple):
    images: int
    boxes: int


@dataclass(frozen=True)
class SplitReport:
    images: int
    boxes: int
    """Those that are used: an empty box is a problem, and is not counted here."""
    ignored: int
    """How many of the boxes are crowds or `difficult`."""
    per_class: dict[str, Count]
    box_sides: dict[str, float]
    """Percentiles of the square root of a box's area, in pixels. Empty without boxes."""

    @classmethod
    def of(cls, split: Split, classes: tuple[str, ...]) -> Self:
        has_boxes, count = bool(len(split.boxes)), len(classes)
        images = np.bincount(
            np.unique(split.owners() * count + split.labels) % max(count, 1), minlength=count
        )
        boxes = np.bincount(split.labels, minlength=count) * has_boxes
        sides = np.percentile(split.box_sides(), list(_PERCENTILES.values())).tolist() if has_boxes else []
        counts = map(Count, images.tolist(), boxes.tolist(), strict=True)
        return cls(
            images=len(split),
            boxes=len(split.boxes),
            ignored=int(split.ignored.sum()),
            per_class=dict(zip(classes, counts, strict=True)),
            box_sides={name: round(side, 1) for name, side in zip(_PERCENTILES, sides, strict=False)},
        )


@dataclass(frozen=True)
class CheckReport:
    source: Path
    task: TaskName
    format: str
    classes: tuple[str, ...]
    splits: dict[str, SplitReport]
    problems: tuple[Problem, ...]
    """Grouped by kind, errors first."""
    other_sources: tuple[Path, ...] = ()

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        splits = {name: SplitReport.of(split, dataset.classes) for name, split in dataset.splits.items()}
        rank = {kind: position for position, kind in enumerate(Kind)}
        problems = tuple(sorted(dataset.problems, key=lambda problem: rank[problem.kind]))
        return cls(
            dataset.source,
            dataset.task,
            dataset.format,
            dataset.classes,
            splits,
            problems,
            dataset.other_sources,
        )

    @property
    def ok(self) -> bool:
        """Whether every problem is a mere warning."""
        return all(problem.level != "error" for problem in self.problems)

    def to_json(self) -> dict[str, Any]:
        splits = {
            name: vars(split)
            | {"per_class": {label: count._asdict() for label, count in split.per_class.items()}}
            for name, split in self.splits.items()
        }
        return {
            "task": self.task,
            "format": self.format,
            "classes": list(self.classes),
            "splits": splits,
            "problems": [problem.to_json() for problem in self.problems],
        }
