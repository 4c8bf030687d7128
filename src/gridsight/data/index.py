"""From what the user named to a `Dataset`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.data import names
from gridsight.data.alternatives import read_claimed
from gridsight.data.archives import is_archive
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.inspection import inspect
from gridsight.data.joining import join, join_splits, only
from gridsight.data.leftovers import leftovers
from gridsight.data.problems import HOW_TO_LABEL, Kind, Problem, refuse
from gridsight.data.readers import file_names, folders
from gridsight.data.recognition import FORMATS, claim_files
from gridsight.data.survey import Survey

type Location = str | os.PathLike[str]
type Locations = Location | Sequence[Location]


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
    # `train.csv` and `val.csv` are parts of one dataset, because their paths differ only in the split.
    parts: dict[tuple[str, ...], dict[Path, Survey]] = {}
    for survey in surveys:
        parts.setdefault(names.without_split_words(survey.source), {})[survey.source] = survey
    datasets = [dataset for alike in parts.values() for dataset in _read_parts(list(alike.values()))]
    dataset = join(datasets)
    return only(dataset, [classes] if isinstance(classes, str) else classes) if classes else dataset


def locations(data: Locations) -> list[Location]:
    """One location or several, as a list."""
    if not (found := [data] if isinstance(data, str | os.PathLike) else list(data)):
        raise GridsightError("no dataset was given: name its folder, label file or .zip")
    return found


def _read_parts(surveys: list[Survey]) -> list[Dataset]:
    splits = [
        names.split_mentioned(one.source.stem) or names.split_mentioned(one.source.parent.name)
        for one in surveys
    ]
    if len(surveys) == 1 or None in splits or len(set(splits)) < len(splits):
        return list(map(_read, surveys))
    datasets = []
    for survey, split in zip(surveys, splits, strict=True):
        if split and survey.wants(split):
            part = _read(survey)
            datasets.append(
                replace(part, splits={split: part.splits["all"]}) if "all" in part.splits else part
            )
    return [join_splits(datasets)]


def _read(survey: Survey) -> Dataset:
    """The files that readers claim are the labels. Names and folders count only where nothing else could."""
    claims = claim_files(survey)
    dataset = read_claimed(claims, survey)
    unread = list(leftovers(claims, survey))
    if dataset is None:
        return _from_layout(survey, unread)
    if survey.may_repeat_test(claims.files.values()):
        dataset = _read(survey.with_test())
        splits = {name: split for name, split in dataset.splits.items() if name != "test"}
        problems = tuple(problem for problem in dataset.problems if problem.split != "test")
        return replace(dataset, splits=splits, problems=problems)
    if dataset.task == "classification" and "all" not in dataset.splits and not survey.stands_alone:
        # One split may have a label file, as a flat `val` does, while the others have a folder per class.
        others = folders.read_splits(DatasetBuilder(survey), but=dataset.splits.keys())
        if "train" in others.splits or not set(others.classes).isdisjoint(dataset.classes):
            dataset = join_splits([others, dataset])
    # `test.csv` often has no labels, but to train without an unreadable `val.csv` would hide a fault.
    lost = {"train", "val"} - dataset.splits.keys()
    suffixes = {
        file.suffix for format, files in claims.files.items() if not format.per_image for file in files
    }
    unread = [
        problem._replace(kind=Kind.MALFORMED)
        if problem.split in lost and problem.file.suffix.lower() in suffixes
        else problem
        for problem in unread
    ]
    return replace(dataset, problems=(*unread, *dataset.problems))


def _from_layout(survey: Survey, unread: list[Problem]) -> Dataset:
    if unread:
        others = f" (other files that may hold labels: {len(unread) - 1:,})" if len(unread) > 1 else ""
        otherwise = "" if survey.stands_alone else ". If it holds no labels, move it out of the dataset"
        raise GridsightError(f"{unread[0]}{others}{otherwise}")
    if survey.stands_alone:
        titles = ", ".join(format.title for format in FORMATS)
        raise GridsightError(
            f"{survey.source}: is not a label file ({titles}): name one, or the dataset's folder"
        )
    may_have_test_labels = survey.skipped_test
    dataset = folders.read(DatasetBuilder(survey))
    if len(dataset.classes) < 2 and (named := file_names.read(DatasetBuilder(survey))).splits:
        dataset = named
    # If all that was left unopened is labels, then the folders are not classes.
    is_doubtful = (may_have_test_labels and "all" in dataset.splits) or (
        survey.skipped_test and not dataset.splits
    )
    if is_doubtful and _read(survey.with_test()).splits.keys() != dataset.splits.keys():
        raise survey.only_test_error()
    if dataset.splits:
        return dataset
    refuse(dataset.problems, Kind.MALFORMED, listed_by_check=False)
    if not survey.listing.has_images(survey.root):
        archives = (name for name in survey.listing[survey.root].others if is_archive(survey.root / name))
        advice = next(
            (f"name {survey.root / name} itself" for name in archives), "name the folder that has them"
        )
        raise GridsightError(f"{survey.source}: holds no images: {advice}")
    inside = survey.listing[survey.root].folders
    splits = names.splits_among(inside)
    doubt = (
        f" ({min(splits)} is taken for a split: if it is a class, move all the classes into train/)"
        if 0 < len(splits) < len(inside)
        else ""
    )
    raise GridsightError(f"{survey.source}: holds no label files or folder per class{doubt}. {HOW_TO_LABEL}")
