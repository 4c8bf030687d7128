"""From what the user named to a `Dataset`: recognising the format, and choosing where there are several."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from gridsight.core.errors import GridsightError
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset, Sample, Split
from gridsight.data.inspection import inspect
from gridsight.data.joining import join, only
from gridsight.data.problems import Kind, Problem, refuse
from gridsight.data.readers import coco, cvat, folders, table, voc, yolo
from gridsight.data.survey import Survey

Location: TypeAlias = str | os.PathLike[str]
Locations: TypeAlias = Location | Sequence[Location]

_READERS = (voc, coco, cvat, yolo, table)
"""In order of preference: the earlier ones can say more, such as which boxes are difficult."""


class _Labels(NamedTuple):
    """One set of label files that could stand for the dataset."""

    read: Callable[[list[Path], DatasetBuilder], Dataset]
    files: list[Path]


def read_dataset(
    path: Locations, images: Location | None = None, *, classes: Sequence[str] | None = None
) -> Dataset:
    """Read a dataset's folder, label file or .zip, or several, which are joined by class name.

    `images` is where the images are, if they lie elsewhere. `classes` keeps only those, in that order.
    Boxes are fitted to each image's header. `Dataset.problems` lists what that changed.
    """
    return fitted(index_dataset(path, images, classes=classes))


def fitted(dataset: Dataset) -> Dataset:
    """An indexed dataset with its boxes fitted, or refused if its labels are malformed."""
    if dataset.task == "detection":
        dataset, _ = inspect(dataset, decoding=False)
    refuse(dataset.problems, Kind.MALFORMED)
    return dataset


def index_dataset(
    path: Locations,
    images: Location | None = None,
    *,
    classes: Sequence[str] | None = None,
    with_test: bool = True,
) -> Dataset:
    """The labels as the files have them, faults included. Boxes and sizes are not right until `inspect`."""
    surveys = (Survey(one, images, with_test=with_test) for one in locations(path))
    dataset = join([_read(survey) for survey in {survey.source: survey for survey in surveys}.values()])
    return only(dataset, [classes] if isinstance(classes, str) else classes) if classes else dataset


def locations(data: Locations) -> list[Location]:
    """One location or several, as a list."""
    if not (found := [data] if isinstance(data, str | os.PathLike) else list(data)):
        raise GridsightError("no dataset was given: name its folder, label file or .zip")
    return found


def _read(survey: Survey) -> Dataset:
    options = [_Labels(reader.read, files) for reader in _READERS for files in reader.find(survey)]
    dataset = _chosen(options, survey) if options else _from_folders(survey)
    if not dataset.splits:
        refuse(dataset.problems, Kind.MALFORMED)
        outside_test = " outside the test split, which training never reads" if survey.skipped_test else ""
        clue = f" ({dataset.problems[0]})" if dataset.problems else ""
        raise GridsightError(f"{survey.source}: labels no images{outside_test}{clue}")
    return dataset


def _from_folders(survey: Survey) -> Dataset:
    if survey.stands_alone:
        refuse(survey.passed_over, Kind.PASSED_OVER)
    yolo.refuse_unnamed(survey)
    if survey.stands_alone:
        raise GridsightError(f"{survey.source}: is not a label file (COCO, VOC, CVAT, YOLO, CSV or TSV)")
    skipped_labels = survey.skipped_test
    dataset = folders.read(DatasetBuilder(survey))
    if skipped_labels and "all" in dataset.splits:  # the folders are not classes: labels exist, for `test`
        return replace(dataset, splits={})
    if not dataset.splits and not survey.skipped_test:
        refuse(survey.passed_over, Kind.PASSED_OVER)
        lacking = "label files or folder per class" if survey.listing.has_images(survey.root) else "images"
        raise GridsightError(f"{survey.source}: holds no {lacking}")
    return replace(dataset, problems=(*survey.passed_over, *dataset.problems))


def _chosen(options: list[_Labels], survey: Survey) -> Dataset:
    """The first option, provided that the choice makes no difference."""
    first, *others = options
    dataset = first.read(first.files, DatasetBuilder(survey))
    unread_test = [
        note for note in survey.passed_over if note.split == "test" and "test" not in dataset.splits
    ]
    dataset = replace(dataset, problems=(*unread_test, *dataset.problems))
    if not others:
        return dataset
    fitted, _ = inspect(dataset, decoding=False)
    notes = []
    for other in others:
        try:
            alternative, _ = inspect(other.read(other.files, DatasetBuilder(survey)), decoding=False)
            difference = _difference(fitted, alternative)
        except GridsightError as error:
            difference = str(error)
        if difference:
            raise GridsightError(
                f"{survey.source}: {first.files[0]} and {other.files[0]} hold different labels "
                f"({difference}): name the one to use"
            )
        message = f"has the same labels as {first.files[0]}, which is read instead"
        notes.append(Problem(Kind.PASSED_OVER, other.files[0], message))
    return replace(dataset, problems=(*notes, *dataset.problems))


def _difference(one: Dataset, other: Dataset) -> str:
    """The first thing found in which two readings differ; empty if there is none."""
    if one.task != other.task:
        return "only one has boxes"
    if one.splits.keys() != other.splits.keys() and max(len(one.splits), len(other.splits)) > 1:
        return "the splits differ"
    if len(one.splits) != len(other.splits):
        return "only one has images"
    for ours, theirs in zip(one.splits.values(), other.splits.values(), strict=True):
        our_order, their_order = _by_path(ours), _by_path(theirs)
        if unshared := our_order.keys() ^ their_order.keys():
            return f"only one has {min(unshared).name}"
        for path, index in our_order.items():
            if not _same_labels(ours[index], one.classes, theirs[their_order[path]], other.classes):
                return f"first for {path.name}"
    return ""


def _by_path(split: Split) -> dict[Path, int]:
    return {path: index for index, path in enumerate(split.paths)}


def _same_labels(
    one: Sample, our_classes: tuple[str, ...], other: Sample, their_classes: tuple[str, ...]
) -> bool:
    """Whether each label has a twin in the other sample, boxes to within a pixel."""
    if len(one.labels) != len(other.labels):
        return False
    ours = np.array([our_classes[label] for label in one.labels], str)
    theirs = np.array([their_classes[label] for label in other.labels], str)
    twins = (ours[:, None] == theirs) & (one.ignored[:, None] == other.ignored)
    if len(one.boxes):
        twins &= (np.abs(one.boxes[:, None] - other.boxes) <= 1.01).all(axis=2)
    return bool(twins.any(axis=0).all() and twins.any(axis=1).all())
