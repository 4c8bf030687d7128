"""COCO JSON: a file for each split, or one for everything."""

import re
from pathlib import Path

import msgspec

from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, quoted
from gridsight.data.readers import text
from gridsight.data.readers.coco_file import Annotation, Category, Id, Image, key, read_document
from gridsight.data.survey import Survey

_SECTION = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')


def find(survey: Survey) -> list[list[Path]]:
    files = survey.files(".json")
    # COCO's own download has captions and keypoints for the same images.
    instances = [file for file in files if file.name.lower().startswith("instances")]
    return survey.label_sets(
        instances or files, recognise if survey.stands_alone else _recognise_among_others
    )


def recognise(path: Path) -> None:
    if not _SECTION.search(text.start_of(path)):
        raise BadLabel(path, "is not a COCO file, with lists of `images`, `annotations` and `categories`")


def _recognise_among_others(path: Path) -> None:
    """Categories alone are a note, such as Label Studio leaves beside its YOLO labels."""
    recognise(path)
    if path.stat().st_size <= text.START_BYTES and set(_SECTION.findall(text.start_of(path))) == {
        b"categories"
    }:
        raise BadLabel(path, "has COCO's `categories`, but no `images`")


def read(files: list[Path], builder: DatasetBuilder) -> Dataset:
    for path in files:
        _read_file(File.at(path), builder.survey.split_of_file(path), builder)
    builder.report_unlabelled()
    return builder.build("detection", "coco")


def _read_file(file: File, split: str, builder: DatasetBuilder) -> None:
    document = read_document(file.path)
    if document.annotations is None:
        builder.report(Kind.PASSED_OVER, file.path, "has no `annotations`")
        return
    owners = {key(image.id): _add_image(image, file, split, builder) for image in document.images}
    classes = {key(category.id): str(category.name) for category in document.categories}
    labels: dict[Id, int] = {}
    decode, add_label = msgspec.json.Decoder(Annotation, strict=False).decode, builder[split].add_label
    # One at a time, so that a million annotations never exist as Python objects at once.
    for position, raw in enumerate(document.annotations):
        try:
            annotation = decode(raw)
            if (owner := owners.get(key(annotation.image_id))) is None:
                raise ValueError(f"no image has the id {quoted(annotation.image_id)}")
            if (label := labels.get(annotation.category_id)) is None:
                if (name := classes.get(key(annotation.category_id))) is None:
                    raise ValueError(f"no category has the id {quoted(annotation.category_id)}")
                label = labels[annotation.category_id] = builder.label(name)
            x, y, width, height = annotation.bbox
            ignored = bool(annotation.iscrowd or annotation.ignore)
            add_label(owner, label, 0, (x, y, x + width, y + height), ignored)
        except (msgspec.DecodeError, ValueError) as error:
            builder.report(Kind.MALFORMED, file.path, f"annotations[{position}]: {error}", split=split)
    builder.declare(_class_names(document.categories, used=set(map(key, labels))), file.path)


def _add_image(image: Image, file: File, split: str, builder: DatasetBuilder) -> int:
    try:
        found = builder.finder.find_or_expect(image.name, file.folder, split)
    except ValueError as error:
        raise BadLabel(file.path, f"the file_name of image {quoted(image.id)}: {error}") from error
    return builder[split].add_image(found, file, text.stated_size(image.width, image.height))


def _class_names(categories: list[Category], used: set[Id]) -> list[str]:
    """Without an unused parent of other categories, which Roboflow adds."""
    children: dict[str | int | None, set[Id]] = {}
    for category in categories:
        children.setdefault(category.supercategory, set()).add(category.id)
    return [
        str(category.name)
        for category in categories
        if key(category.id) in used or children.get(category.name, set()) <= {category.id}
    ]
