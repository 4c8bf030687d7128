"""Several datasets as one, joined by class name, and a dataset cut down to some of its classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from gridsight.core.arrays import Flags
from gridsight.core.errors import GridsightError, suggestion
from gridsight.data import names
from gridsight.data.dataset import Dataset, Split
from gridsight.data.problems import Kind, quoted


def join(datasets: Sequence[Dataset], *, as_one: bool = False) -> Dataset:
    """Each image remembers its dataset and which classes that one labels, unless they count `as_one`."""
    first, *others = datasets
    if not others:
        return first
    if other := next((other for other in others if other.task != first.task), None):
        raise GridsightError(
            f"{first.source} is labelled for {first.task} and {other.source} for {other.task}: "
            "name datasets of one task"
        )
    classes = tuple(dict.fromkeys(name for dataset in datasets for name in dataset.classes))
    exclusive = as_one or all(map(_has_exclusive_classes, datasets))
    has_splits = any(dataset.splits.keys() != {"all"} for dataset in datasets)
    parts: dict[str, list[Split]] = {name: [] for name in names.SPLITS}
    for position, dataset in enumerate(datasets):
        labelled = np.ones(len(classes), bool) if exclusive else _labelled_by(dataset, classes)
        for name, split in dataset.splits.items():
            split = _renumbered(split, dataset.classes, classes, labelled)
            split = replace(split, sources=np.full(len(split), 0 if as_one else position, np.uint16))
            parts["train" if name == "all" and has_splits else name].append(split)
    return replace(
        first,
        format=" + ".join(dict.fromkeys(dataset.format for dataset in datasets)),
        classes=classes,
        splits={name: _merged(reduce(Split.joined, splits)) for name, splits in parts.items() if splits},
        problems=tuple(problem for dataset in datasets for problem in dataset.problems),
        other_sources=() if as_one else tuple(other.source for other in others),
    )


def join_splits(parts: Sequence[Dataset]) -> Dataset:
    """For the splits of one dataset that were read apart, each taking the others' images for unlabelled."""
    splits = {name for part in parts for name in part.splits}
    tidied = []
    for part in parts:
        elsewhere = splits - part.splits.keys()
        kept = (one for one in part.problems if one.kind is not Kind.UNLABELLED or one.split not in elsewhere)
        tidied.append(replace(part, problems=tuple(kept)))
    return join(tidied, as_one=True)


def only(dataset: Dataset, wanted: Sequence[str]) -> Dataset:
    """The dataset with these classes, in this order. Images that say nothing about them are left out."""
    classes = tuple(dict.fromkeys(map(names.tidy, wanted)))
    for name in classes:
        if name not in dataset.classes:
            advice = suggestion(name, dataset.classes) or " `gridsight check` without --classes lists them."
            raise GridsightError(f"{dataset.title}: has no class {quoted(name)}.{advice}")
    exclusive = _has_exclusive_classes(dataset)
    splits = {}
    for name, split in dataset.splits.items():
        split = _renumbered(split, dataset.classes, classes, np.ones(len(classes), bool))
        useful = np.diff(split.offsets) > 0
        if not exclusive:
            useful |= split.labelled(len(classes)).any(axis=1)
        if useful.any():
            splits[name] = split.subset(np.flatnonzero(useful))
    if not splits:
        raise GridsightError(f"{dataset.title}: has no image of {', '.join(classes)}: name other classes")
    return replace(dataset, classes=classes, splits=splits)


def _has_exclusive_classes(dataset: Dataset) -> bool:
    """Whether an image's one class rules out every other."""
    splits = dataset.splits.values()
    return dataset.task == "classification" and all(split.has_one_label_each() for split in splits)


def _labelled_by(dataset: Dataset, classes: tuple[str, ...]) -> Flags:
    """(classes,) Projects share lists of names, so for boxes only an example shows that one was labelled."""
    labelled = set(dataset.classes)
    if dataset.task == "detection":
        used = {dataset.classes[at] for split in dataset.splits.values() for at in np.unique(split.labels)}
        labelled = used or labelled or set(classes)  # A dataset without any box is one of backgrounds.
    return np.array([name in labelled for name in classes], bool)


def _renumbered(split: Split, old: tuple[str, ...], new: tuple[str, ...], labelled: Flags) -> Split:
    """With labels as positions in `new`, of which the split has been checked for the `labelled` at most."""
    position = {name: at for at, name in enumerate(new)}
    moved = np.array([position.get(name, -1) for name in old], np.int64)
    split = replace(split, labels=moved[split.labels])
    label_sets = np.tile(labelled, (1 if split.label_sets is None else len(split.label_sets), 1))
    if split.label_sets is not None:
        label_sets[:, moved[moved >= 0]] &= split.label_sets[:, moved >= 0]
    split = split.keeping(split.labels >= 0)
    if label_sets.all():
        return replace(split, label_sets=None, label_set_ids=np.zeros_like(split.label_set_ids))
    return replace(split, label_sets=label_sets)


def _merged(split: Split) -> Split:
    """An image file that datasets label for different classes becomes one image with all their labels."""
    if split.label_sets is None or len(set(split.paths.folders)) == len(split.paths.folders):
        return split
    labelled = split.label_sets[split.label_set_ids]
    firsts, targets = split.paths.firsts(), np.arange(len(split))
    for index in np.flatnonzero(firsts != targets).tolist():
        if not (labelled[first := firsts[index]] & labelled[index]).any():
            labelled[first] |= labelled[index]
            targets[index] = first
    return split.merged(targets).checked_for(labelled[np.unique(targets)])
