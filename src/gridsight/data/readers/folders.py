"""A folder per class, with or without a folder per split above them."""

from collections.abc import Callable
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.listing import Listing
from gridsight.data.paths import File
from gridsight.data.problems import Kind


def read(builder: DatasetBuilder) -> Dataset:
    """The dataset has no splits if the folders are not those of classes."""
    listing = builder.survey.listing
    root = _unwrapped(listing, builder.survey.root, lambda name: not names.split_called(name))
    split_folders = _split_folders(builder, root)
    if not split_folders:
        _read_classes(builder, root, "all")
    else:
        _report_loose_images(builder, root, None)
        for folder in (root / name for name in listing[root].folders):
            if (split := split_folders.get(folder)) is None:
                if listing.has_images(folder):
                    builder.report(Kind.UNLABELLED, folder, "is not named like a split, and is left out")
            elif builder.survey.wants(split):
                _read_classes(builder, _unwrapped(listing, folder, _wraps_split), split)
    return builder.build("classification", "folders")


def _unwrapped(listing: Listing, folder: Path, is_wrapper: Callable[[str], object]) -> Path:
    """Step into lone folders, which unpacking an archive leaves around the classes."""
    while len(listing[folder].folders) == 1 and not listing[folder].images:
        inner = folder / listing[folder].folders[0]
        is_loop = folder.resolve().is_relative_to(inner.resolve())
        if is_loop or not is_wrapper(inner.name) or not listing[inner].folders:
            break
        folder = inner
    return folder


def _wraps_split(name: str) -> bool:
    return bool(names.split_mentioned(name)) or names.named_like(name, (*names.IMAGE_FOLDERS, "data"))


def _split_folders(builder: DatasetBuilder, root: Path) -> dict[Path, str]:
    """The folders of splits. One called `train` that holds images directly is a class, as in VOC."""
    listing = builder.survey.listing
    folders = [root / name for name in listing[root].folders]
    named = {folder: split for folder in folders if (split := names.split_mentioned(folder.name))}
    if len(named) == len(folders) and all(names.split_called(folder.name) for folder in named):
        return named
    if not any(listing[folder].folders for folder, split in named.items() if builder.survey.wants(split)):
        return {}
    if (
        len(named) == 1
        and sum(bool(listing[folder].folders) for folder in folders if folder not in named) > 1
    ):
        raise GridsightError(
            f"{next(iter(named))}: may be a split or a class: name it, or move the classes into train/"
        )
    return named


def _read_classes(builder: DatasetBuilder, parent: Path, split: str) -> None:
    listing = builder.survey.listing
    classes = {name for name in listing[parent].folders if listing.has_images(parent / name)}
    _report_loose_images(builder, parent, split)
    if all(names.named_like(name, names.IMAGE_FOLDERS) for name in classes):
        for name in sorted(classes):
            builder.report(Kind.UNLABELLED, parent / name, "is not a class, and is left out", split=split)
        return
    for name in listing[parent].folders:
        origin = File(parent, name)
        if name not in classes:
            builder.report(
                Kind.PASSED_OVER, origin.path, "holds no images, so it is not a class", split=split
            )
            continue
        if names.split_called(name) in ("val", "test"):
            builder.report(Kind.CLASS_NAME, origin.path, "is named like a split, but is read as a class")
        with builder.noting_faults(origin, split):
            label = builder.label(name)
            for folder, contents in listing.walk(origin.path):
                for image in contents.images:
                    found = builder.finder.claim(File(folder, image))
                    builder[split].add_label(builder[split].add_image(found, origin), label)


def _report_loose_images(builder: DatasetBuilder, folder: Path, split: str | None) -> None:
    for name in builder.survey.listing[folder].images:
        builder.report(
            Kind.UNLABELLED, folder / name, "is in no class's folder, and is left out", split=split
        )
