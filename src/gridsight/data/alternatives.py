"""Choosing among the sets of label files in one folder, or asking the user to."""

from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridsight.core.errors import GridsightError
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset, Sample, Split
from gridsight.data.inspection import inspect
from gridsight.data.joining import join_splits
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, Problem, refuse
from gridsight.data.readers.base import Format
from gridsight.data.readers.yolo_config import CONFIG_SUFFIXES
from gridsight.data.recognition import Claims
from gridsight.data.survey import Survey


class _Reading(NamedTuple):
    format: Format
    files: list[File]
    dataset: Dataset

    @property
    def first(self) -> Path:
        return self.files[0].path


def read_claimed(claims: Claims, survey: Survey) -> Dataset | None:
    """The dataset that the claimed files describe, provided that no choice among them makes a difference."""
    readings: list[_Reading] = []
    failures: list[tuple[Format, File, GridsightError]] = []
    for format, claimed in claims.files.items():
        if readings and all(file.suffix in CONFIG_SUFFIXES for file in claimed):
            survey.used.update(claimed)  # Exports in other formats come with YOLO's data.yaml too.
            continue
        try:
            sets = format.group(claimed, survey) if claimed else []
        except GridsightError as error:
            sets = []
            survey.used.update(claimed)
            failures.append((format, claimed[0], error))
        for files in sets:
            survey.used.update(files)
            try:
                readings.append(_Reading(format, files, _read(format, files, survey)))
            except GridsightError as error:
                failures.append((format, files[0], error))
    notes = []
    for format, file, failure in failures:
        # A damaged file may be the newer version of a sound one of its kind.
        if not readings or format is readings[0].format:
            raise failure
        reason = failure.problem.located_message if isinstance(failure, BadLabel) else str(failure)
        notes.append(Problem(Kind.PASSED_OVER, file.path, f"is not read: {reason}"))
    if not readings:
        return None
    dataset = reduce(lambda one, other: _reconciled(one, other, survey), readings).dataset
    return replace(dataset, problems=(*notes, *dataset.problems))


def _read(format: Format, files: list[File], survey: Survey) -> Dataset:
    dataset = format.read(files, DatasetBuilder(survey))
    if not dataset.splits:
        refuse(dataset.problems, Kind.MALFORMED, listed_by_check=False)
        if survey.skipped_test:
            raise survey.only_test_error()
        clue = f" ({dataset.problems[0]})" if dataset.problems else ""
        raise GridsightError(f"{files[0].path}: labels no images{clue}: export the labels again")
    return dataset


def _reconciled(one: _Reading, other: _Reading, survey: Survey) -> _Reading:
    ours, theirs = one.dataset.splits.keys(), other.dataset.splits.keys()
    if one.dataset.task == other.dataset.task and ours.isdisjoint(theirs) and "all" not in ours | theirs:
        return one._replace(dataset=join_splits([one.dataset, other.dataset]))
    if ours == {"all"} != theirs:
        one, other = other, one  # If the labels are the same, the one with splits says more.
    if difference := _difference(one.dataset, other.dataset, survey.skipped_test):
        raise GridsightError(
            f"{survey.source}: {one.first} and {other.first} hold different labels ({difference}): "
            f"{_way_to_choose(one, survey)}, or {_way_to_choose(other, survey)}"
        )
    note = Problem(
        Kind.PASSED_OVER, other.first, f"has the same labels as {one.first}, which is read instead"
    )
    return one._replace(dataset=replace(one.dataset, problems=(note, *one.dataset.problems)))


def _way_to_choose(reading: _Reading, survey: Survey) -> str:
    """What to name so that this reading is taken whole, with all its splits."""
    if len(reading.files) <= len(names.SPLITS) and not reading.format.per_image:
        files = [*reading.files, *survey.test_files_like(reading.files[0])]
        return f"name {' '.join(str(file.path) for file in files)}"
    if reading.first.suffix.lower() in CONFIG_SUFFIXES:
        return f"name {reading.first}"
    folder = reduce(names.common_folder, {file.folder for file in reading.files})
    if folder != survey.root:
        return f"name {folder}"
    return f"keep the {reading.format.title} files and move the others away"


def _difference(one: Dataset, other: Dataset, without_test: bool) -> str:
    """The first thing found in which two readings differ; empty if there is none."""
    if one.task != other.task:
        return "only one has boxes"
    (one, _), (other, _) = inspect(one, decoding=False), inspect(other, decoding=False)
    is_whole = other.splits.keys() == {"all"}
    if not is_whole and one.splits.keys() != other.splits.keys():
        return "the splits differ"
    # Labels without splits include those of a test split that the others keep unread.
    may_have_more = is_whole and without_test and "all" not in one.splits
    for name, theirs in other.splits.items():
        ours = reduce(Split.joined, one.splits.values()) if is_whole else one.splits[name]
        our_order, their_order = (
            {path: at for at, path in enumerate(split.paths)} for split in (ours, theirs)
        )
        unshared = (
            our_order.keys() - their_order.keys() if may_have_more else our_order.keys() ^ their_order.keys()
        )
        if unshared:
            return f"only one has {min(unshared).name}"
        for path, index in our_order.items():
            if not _same_labels(ours[index], one.classes, theirs[their_order[path]], other.classes):
                return f"first for {path.name}"
    return ""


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
