"""COCO JSON. Records are decoded one at a time, so the file never becomes a tree of Python objects."""

import codecs
import re
from pathlib import Path
from typing import TypeAlias

import msgspec

from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset, Id
from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, quoted
from gridsight.data.readers import text
from gridsight.data.survey import Survey

_WrittenId: TypeAlias = int | float | str

_SECTION = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')


class _Image(msgspec.Struct, gc=False):
    id: _WrittenId
    file_name: str = ""
    coco_url: str | None = None  # LVIS has only this
    width: float | str | None = None
    height: float | str | None = None


class _Category(msgspec.Struct):
    id: _WrittenId
    name: str | int
    supercategory: str | int | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: _WrittenId
    category_id: _WrittenId
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False
    ignore: bool | None = False


class _Document(msgspec.Struct):
    images: list[_Image]
    annotations: list[msgspec.Raw]
    categories: list[_Category]


def find(survey: Survey) -> list[list[Path]]:
    files = survey.files(".json")
    # COCO's own download has captions and keypoints for the same images.
    instances = [file for file in files if file.name.lower().startswith("instances")]
    return survey.label_sets(instances or files, _recognise)


def read(files: list[Path], builder: DatasetBuilder) -> Dataset:
    for path in files:
        _read_file(File.at(path), builder)
    builder.report_unlabelled()
    return builder.build("detection", "coco")


def _recognise(path: Path) -> None:
    if not _SECTION.search(text.start_of(path)):
        raise BadLabel(
            path, "is not a COCO file, which has lists of `images`, `annotations` and `categories`"
        )


def _read_file(file: File, builder: DatasetBuilder) -> None:
    document, split = _decode(file.path), builder.survey.split_of_file(file.path)
    owners = _add_images(document.images, file, split, builder)
    categories = _categories(document.categories, file.path)
    labels: dict[_WrittenId, int] = {}
    decode, add_label = msgspec.json.Decoder(_Annotation, strict=False).decode, builder[split].add_label
    for position, raw in enumerate(document.annotations):
        try:
            annotation = decode(raw)
            x, y, width, height = annotation.bbox
            if (owner := owners.get(annotation.image_id)) is None:
                owner = owners[_known(annotation.image_id, owners, "image_id")]
            if (label := labels.get(annotation.category_id)) is None:
                category = categories[_known(annotation.category_id, categories, "category_id")]
                label = labels[annotation.category_id] = builder.label(str(category.name))
            ignored = bool(annotation.iscrowd or annotation.ignore)
            add_label(owner, label, 0, (x, y, x + width, y + height), ignored)
        except (msgspec.DecodeError, ValueError) as error:
            builder.report(Kind.MALFORMED, file.path, f"annotations[{position}]: {error}", split=split)
    _declare(categories, set(map(_key, labels)), file.path, builder)


def _decode(path: Path) -> _Document:
    with text.opened(path, MAX_DATASET_FILE_BYTES, binary=True) as file:
        data = file.read()
        if b"\0" in data[:4]:
            raise BadLabel(path, text.NOT_UTF8)
        start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        try:
            return msgspec.json.decode(memoryview(data)[start:], type=_Document)
        except RecursionError as error:
            raise BadLabel(path, "is nested too deeply to be a COCO file") from error
        except msgspec.ValidationError as error:
            raise BadLabel(path, f"is not a COCO file of boxes: {error}") from error
        except msgspec.DecodeError as error:
            byte = re.search(r"\(byte (\d+)\)", str(error))
            raise BadLabel(path, str(error), data.count(b"\n", 0, int(byte[1])) + 1 if byte else 0) from error


def _key(id: _WrittenId) -> _WrittenId:
    """Tools mix 7, 7.0 and "7" within one file. The first two are equal already."""
    return int(id) if isinstance(id, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,30}", id) else id


def _own(id: _WrittenId) -> Id:
    return (int(id) if id.is_integer() else str(id)) if isinstance(id, float) else id


def _known(
    id: _WrittenId, table: dict[_WrittenId, int] | dict[_WrittenId, _Category], field: str
) -> _WrittenId:
    if _key(id) not in table:
        raise ValueError(f"{field} {quoted(id)} is not among the file's usable ids")
    return _key(id)


def _add_images(
    images: list[_Image], file: File, split: str, builder: DatasetBuilder
) -> dict[_WrittenId, int]:
    """Returns each id's position in the split."""
    owners: dict[_WrittenId, int] = {}
    written: dict[_WrittenId, str] = {}
    for image in images:
        key, name = _key(image.id), image.file_name or image.coco_url or ""
        if written.setdefault(key, name) != name:
            both = f"{quoted(written[key])} and {quoted(name)}"
            raise BadLabel(
                file.path, f"{both} share the image id {quoted(key)}, so their boxes cannot be told apart"
            )
        if key not in owners:
            try:
                found = builder.finder.find_or_expect(name, file.folder, split)
            except ValueError as error:
                raise BadLabel(file.path, f"the file_name of image {quoted(key)}: {error}") from error
            size = text.stated_size(str(image.width), str(image.height))
            owners[key] = builder[split].add_image(found, file, size, _own(image.id))
    return owners


def _categories(listed: list[_Category], path: Path) -> dict[_WrittenId, _Category]:
    categories: dict[_WrittenId, _Category] = {}
    for category in listed:
        if (other := categories.setdefault(_key(category.id), category)).name != category.name:
            both = f"{quoted(other.name)} and {quoted(category.name)}"
            raise BadLabel(path, f"{both} share the category id {quoted(category.id)}")
    return dict(sorted(categories.items(), key=lambda entry: (isinstance(entry[0], str), entry[0])))


def _declare(
    categories: dict[_WrittenId, _Category], used: set[_WrittenId], path: Path, builder: DatasetBuilder
) -> None:
    """Declare the classes in order of id, without an unused parent of the others, which Roboflow adds."""
    children: dict[str | int | None, set[_WrittenId]] = {}
    for key, category in categories.items():
        children.setdefault(category.supercategory, set()).add(key)
    classes = [
        category
        for key, category in categories.items()
        if key in used or children.get(category.name, {key}) == {key}
    ]
    builder.declare([str(category.name) for category in classes], path)
    for category in classes:
        builder.class_ids.setdefault(names.tidy(str(category.name)), _own(category.id))
