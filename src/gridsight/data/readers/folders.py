"""A folder per class, with or without a folder per split above them."""

from collections.abc import Callable, Collection
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.listing import Listing, is_crop, is_drawing
from gridsight.data.masks import refuse_masks
from gridsight.data.paths import File
from gridsight.data.problems import Kind


def read(builder: DatasetBuilder) -> Dataset:
    """The dataset has no splits if the folders are not those of classes."""
    root = _top(builder)
    if _split_folders(builder, root):
        _report_loose_images(builder, root, None)
        for folder in _image_folders(builder, root):
            if folder.name not in builder.finder.splits_in(root):
                builder.report(Kind.UNLABELLED, folder, "is not named like a split, and is left out")
        return read_splits(builder)
    _read_classes(builder, root, "all")
    return builder.build("classification", "folders")


def read_splits(builder: DatasetBuilder, but: Collection[str] = ()) -> Dataset:
    """The class folders within the folders of splits, except the splits `but`."""
    root = _top(builder)
    for name, split in builder.finder.splits_in(root).items():
        if split not in but and builder.survey.wants(split):
            _read_classes(builder, _unwrapped(builder.survey.listing, root / name, _wraps_split), split)
    return builder.build("classification", "folders")


def without_drawings(builder: DatasetBuilder, folder: Path) -> list[str]:
    """A folder's images, less what `predict --draw` wrote if the first or the last is such a picture."""
    images = builder.survey.listing[folder].images
    if not any(is_drawing(folder / name) for name in {*images[:1], *images[-1:]}):
        return images
    builder.report(Kind.PASSED_OVER, folder, "has pictures that gridsight drew, which are left out")
    return [name for name in images if not is_drawing(folder / name)]


def _top(builder: DatasetBuilder) -> Path:
    return _unwrapped(builder.survey.listing, builder.survey.root, lambda name: not names.split_called(name))


def _unwrapped(listing: Listing, folder: Path, is_wrapper: Callable[[str], object]) -> Path:
    """Step into lone folders, which unpacking an archive leaves around the classes."""
    while len(inside := [name for name in listing[folder].folders if listing.has_images(folder / name)]) == 1:
        inner = folder / inside[0]
        is_loop = folder.resolve().is_relative_to(inner.resolve())
        if is_loop or listing[folder].images or not is_wrapper(inner.name) or not listing[inner].folders:
            break
        folder = inner
    return folder


def _wraps_split(name: str) -> bool:
    return bool(names.splits_among([name]) or names.named_like(name, (*names.IMAGE_FOLDERS, "data")))


def _image_folders(builder: DatasetBuilder, parent: Path) -> list[Path]:
    listing = builder.survey.listing
    return [parent / name for name in listing[parent].folders if listing.has_images(parent / name)]


def _split_folders(builder: DatasetBuilder, root: Path) -> bool:
    """Whether `root` holds splits. A lone `train` or `test` that holds images directly is a class."""
    listing, splits = builder.survey.listing, builder.finder.splits_in(root)
    others = [folder for folder in _image_folders(builder, root) if folder.name not in splits]
    if len(set(splits.values())) > 1 or not others:
        return bool(splits)
    nested = [
        root / name for name in splits if not listing[root / name].images and listing[root / name].folders
    ]
    if nested and sum(_has_photos(listing, folder) for folder in others) > 1:
        raise GridsightError(
            f"{nested[0]}: may be a split or a class: name it, or move the classes into train/"
        )
    return bool(nested)


def _has_photos(listing: Listing, top: Path) -> bool:
    return any(
        not is_drawing(folder / name) for folder, found in listing.walk(top) for name in found.images[:1]
    )


def _read_classes(builder: DatasetBuilder, parent: Path, split: str) -> None:
    survey = builder.survey
    _report_loose_images(builder, parent, split)
    classes: dict[str, dict[Path, list[str]]] = {}
    for name in survey.listing[parent].folders:
        below = survey.listing.walk(parent / name, survey.listing.is_run)
        if images := {folder: kept for folder, _ in below if (kept := without_drawings(builder, folder))}:
            classes[name] = images
        elif not any(survey.listing[parent / name]) and not survey.listing.is_run(parent / name):
            builder.report(
                Kind.PASSED_OVER, parent / name, "holds no images, so it is not a class", split=split
            )
    for name in _crop_folders(parent, classes):
        del classes[name]
        message = "holds crops that gridsight wrote, and is left out: if it is a class, flatten its folders"
        builder.report(Kind.PASSED_OVER, parent / name, message, split=split)
    refuse_masks(survey, [folder for images in classes.values() for folder in images])
    if not any(map(names.could_be_class, classes)):
        for name in classes:
            builder.report(Kind.UNLABELLED, parent / name, "is not a class, and is left out", split=split)
        return
    if stray := next(
        (name for name in classes if name.lower() in ("images", "jpegimages", "imgs", "image_2")), None
    ):
        raise GridsightError(
            f"{parent / stray}: is no class, so the folders beside it may be none either: "
            "if they are, move it out of the dataset; "
            "if they are masks, export the shapes as COCO, VOC or YOLO"
        )
    for name, images in classes.items():
        origin = File(parent, name)
        if names.split_called(name) in ("val", "test") or not names.could_be_class(name):
            builder.report(
                Kind.CLASS_NAME, origin.path, "is read as a class: if it is none, move it out of the dataset"
            )
        with builder.noting_faults(origin, split):
            label = builder.label(name)
            for folder, files in images.items():
                for image in files:
                    found = builder.finder.claim(File(folder, image))
                    builder[split].add_label(builder[split].add_image(found, origin), label)


def _crop_folders(parent: Path, classes: dict[str, dict[Path, list[str]]]) -> list[str]:
    """What `predict --crops` wrote beside the classes, unless the classes themselves are crops."""
    firsts = {name: next(folder / found[folder][0] for folder in found) for name, found in classes.items()}
    nested = [name for name, first in firsts.items() if first.parent != parent / name and is_crop(first)]
    return nested if nested and not all(map(is_crop, firsts.values())) else []


def _report_loose_images(builder: DatasetBuilder, folder: Path, split: str | None) -> None:
    if images := builder.survey.listing[folder].images:
        subject = "is" if len(images) == 1 else f"and {len(images) - 1:,} more beside it are"
        builder.report(
            Kind.UNLABELLED, folder / images[0], f"{subject} in no class's folder, and left out", split=split
        )
