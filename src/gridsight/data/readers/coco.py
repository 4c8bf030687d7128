"""COCO JSON: a file for each split, or one for everything."""

import re
from pathlib import Path

import msgspec

from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, quoted
from gridsight.data.readers import text
from gridsight.data.readers.base import Format, one_per_split
from gridsight.data.readers.coco_file import Annotation, Category, Id, Image, Outline, key, read_document
from gridsight.data.readers.geometry import around_points, around_rotated
from gridsight.data.survey import Survey

_SECTION = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')


def recognise(path: Path) -> None:
    if not _SECTION.search(text.start_of(path)):
        raise BadLabel(path, "is not a COCO file, with lists of `images`, `annotations` and `categories`")


def _recognise(path: Path, start: bytes) -> bool:
    """Categories alone are a note, such as Label Studio leaves beside its YOLO labels."""
    sections = set(_SECTION.findall(start))
    is_note = len(start) < text.START_BYTES // 2 and b"images" not in sections
    return bool(start.lstrip().startswith(b"{") and sections and not is_note)


def _group(files: list[File], survey: Survey) -> list[list[File]]:
    """COCO's own download has captions and keypoints for the same images."""
    return one_per_split(
        [file for file in files if file.name.lower().startswith("instances")] or files, survey
    )


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    for file in files:
        _read_file(file, builder.survey.split_of_file(file), builder)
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
    masks = 0
    decode, add_label = msgspec.json.Decoder(Annotation, strict=False).decode, builder[split].add_label
    # One at a time, so that a million annotations never exist as Python objects at once.
    for position, raw in enumerate(document.annotations):
        try:
            try:
                annotation = decode(raw)
            except msgspec.ValidationError as error:
                if (boxed := _boxed_by_outline(raw, error)) is None:
                    message = f"annotations[{position}] has no box, and is left out"
                    builder.report(Kind.LEFT_OUT, file.path, message, split=split)
                    continue
                annotation = boxed
            if (owner := owners.get(key(annotation.image_id))) is None:
                raise ValueError(f"no image has the id {quoted(annotation.image_id)}: add it to `images`")
            if (label := labels.get(annotation.category_id)) is None:
                if (name := classes.get(key(annotation.category_id))) is None:
                    raise ValueError(
                        f"no category has the id {quoted(annotation.category_id)}: add it to `categories`"
                    )
                label = labels[annotation.category_id] = builder.label(name)
            x, y, width, height = annotation.bbox
            box, is_crowd = (x, y, x + width, y + height), annotation.iscrowd
            if isinstance(attributes := annotation.attributes, dict):
                box = around_rotated(box, text.number(str(attributes.get("rotation") or 0), "rotation"))
                if is_crowd and "occluded" in attributes:
                    is_crowd, masks = False, masks + 1
            add_label(owner, label, 0, box, bool(is_crowd or annotation.ignore))
        except (msgspec.DecodeError, ValueError) as error:
            builder.report(Kind.MALFORMED, file.path, f"annotations[{position}]: {error}", split=split)
    if masks:
        message = f"CVAT marks every mask `iscrowd`, so its {masks:,} crowds are read as single objects"
        builder.report(Kind.DOUBTFUL, file.path, message, split=split)
    builder.declare(_class_names(document.categories, used=set(map(key, labels))), file.path)


def _boxed_by_outline(raw: msgspec.Raw, fault: Exception) -> Annotation | None:
    """An annotation that lacks a box, with the one around its polygons; None if it has none either."""
    try:
        polygons = msgspec.json.decode(raw, type=Outline).segmentation
    except msgspec.ValidationError:
        raise fault from None
    if not polygons or not isinstance(polygons, list):
        return None
    points = [value for polygon in msgspec.convert(polygons, list[list[float]]) for value in polygon]
    left, top, right, bottom = around_points(points[0::2], points[1::2])
    fields = msgspec.json.decode(raw) | {"bbox": (left, top, right - left, bottom - top)}
    return msgspec.convert(fields, Annotation, strict=False)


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


FORMAT = Format("COCO", (".json",), _recognise, _read, _group)
