"""Checks across a whole dataset, which `check` reports and `train` runs first."""

from collections.abc import Iterator
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from gridsight.core.arrays import Indices
from gridsight.core.progress import progress_bar
from gridsight.data.boxes import about_box
from gridsight.data.dataset import Dataset, Split
from gridsight.data.inspection import Inspection, inspect
from gridsight.data.problems import HOW_TO_LABEL, Kind, Problem, quoted

_SMALL_FRACTION = 1 / 64
"""Of the image's short side: 16 pixels at an input of 1024, the largest that training picks by itself."""
_LARGEST_SIZE = 2048


def audit(dataset: Dataset) -> tuple[Dataset, dict[str, Inspection]]:
    """Decode every image of an indexed dataset, fit its boxes, and add every problem found."""
    with progress_bar("Checking") as progress:
        dataset, inspections = inspect(dataset, decoding=True, progress=progress)
    found = [
        *_class_problems(dataset, inspections),
        *_similar_names(dataset),
        *_nothing_to_learn(dataset),
        *_copies(dataset, inspections),
    ]
    if dataset.task == "detection":
        for name, split in dataset.splits.items():
            about_boxes = (*_repeated_boxes(split), *_hard_cases(dataset, name, split))
            found += [problem._replace(split=name) for problem in about_boxes]
    return replace(dataset, problems=(*dataset.problems, *found)), inspections


def _class_problems(dataset: Dataset, inspections: dict[str, Inspection]) -> Iterator[Problem]:
    present = {
        name: set(np.unique(split.labels[inspections[name].readable[split.owners()]]).tolist())
        for name, split in dataset.splits.items()
    }
    for label, class_name in enumerate(dataset.classes):
        having = [name for name in present if label in present[name]]
        if not having:
            yield Problem(Kind.ABSENT_CLASS, dataset.source, f"class {quoted(class_name)} has no examples")
            continue
        for name in (name for name in present if name not in having):
            # A rare kind of object may well miss a split, but a folder found only in `val` is a slip.
            is_slip = name == "train" and dataset.task == "classification"
            message = f"class {quoted(class_name)} is in '{having[0]}' but not in '{name}'"
            message += ": correct its name, or give it training images" * is_slip
            yield Problem(
                Kind.UNLEARNABLE if is_slip else Kind.ABSENT_CLASS, dataset.source, message, split=name
            )


def _nothing_to_learn(dataset: Dataset) -> Iterator[Problem]:
    name = next((name for name in ("train", "all") if name in dataset.splits), None)
    if name is None or any(problem.kind is Kind.MALFORMED for problem in dataset.problems):
        return
    split, message = dataset.splits[name], ""
    if dataset.task == "classification" and len(dataset.classes) == 1:
        message = (
            f"has one class, {quoted(dataset.classes[0])}, and a classifier needs at least two. "
            f"{HOW_TO_LABEL}"
        )
    elif dataset.task == "detection" and not len(split.labels):
        message = f"'{name}' has no boxes to learn from: export the labels with boxes or polygons"
    elif dataset.task == "detection" and split.ignored.all():
        message = (
            f"'{name}' has no boxes to learn from, because all {len(split.labels):,} are marked `iscrowd` or "
            "`difficult`, and so ignored: set that flag to 0 for single objects (CVAT sets it on every mask)"
        )
    if message:
        yield Problem(Kind.UNLEARNABLE, dataset.source, message, split=name)


def _similar_names(dataset: Dataset) -> Iterator[Problem]:
    seen: dict[str, str] = {}
    for name in dataset.classes:
        other = seen.setdefault(
            "".join(normalize("NFKC", name).casefold().rstrip(".").replace("_", " ").split()), name
        )
        if other != name:
            message = f"{quoted(other)} and {quoted(name)} are read as two classes"
            yield Problem(Kind.CLASS_NAME, dataset.source, message)


def _copies(dataset: Dataset, inspections: dict[str, Inspection]) -> Iterator[Problem]:
    digests = np.concatenate([found.digests[found.readable] for found in inspections.values()])
    values, counts = np.unique(digests, return_counts=True)
    first_seen: dict[int, tuple[str, int]] = {}
    for name, split in dataset.splits.items():
        found = inspections[name]
        for index in np.flatnonzero(found.readable & np.isin(found.digests, values[counts > 1])).tolist():
            first_name, first_index = first_seen.setdefault(int(found.digests[index]), (name, index))
            if (first_name, first_index) == (name, index):
                continue
            copy, first = split[index], dataset.splits[first_name][first_index]
            same = "is listed again" if copy.path == first.path else f"is a duplicate of {first.path}"
            if dataset.task == "classification" and set(copy.labels) != set(first.labels):
                classes = " and ".join(
                    quoted("|".join(dataset.classes[label] for label in sample.labels))
                    for sample in (first, copy)
                )
                yield Problem(Kind.CONFLICT, copy.path, f"{same}, so it is both {classes}", split=name)
            elif first_name == name:
                yield Problem(Kind.COPY, copy.path, same, split=name)
            if first_name != name:
                yield Problem(
                    Kind.LEAK, copy.path, f"{same}, so it is in '{first_name}' and '{name}'", split=name
                )


def _repeated_boxes(split: Split) -> Iterator[Problem]:
    rows = np.column_stack([split.owners(), split.labels, split.boxes])
    order: Indices = np.lexsort(rows.T[::-1])
    repeats = order[1:][(rows[order[1:]] == rows[order[:-1]]).all(axis=1)]
    return (about_box(split, row, Kind.REPEATED_BOX, "is given twice") for row in sorted(repeats.tolist()))


def _hard_cases(dataset: Dataset, name: str, split: Split) -> Iterator[Problem]:
    if not len(split.boxes) or any(problem.kind is Kind.MALFORMED for problem in dataset.problems):
        return  # Sizes that were misread are no ground for advice.
    fraction = float(np.median(split.box_sides() / split.sizes[split.owners()].min(axis=1)))
    if fraction < _SMALL_FRACTION:
        size = 32 * np.ceil(0.5 / fraction)
        advice = (
            f"train with --size {size:.0f} or more" if size <= _LARGEST_SIZE else "check the labels' units"
        )
        message = (
            f"the typical box in '{name}' spans 1/{1 / fraction:.0f} of its image's short side: "
            f"{advice}, or cut the images into tiles"
        )
        yield Problem(Kind.HARD_TO_DETECT, dataset.source, message)
