"""The parts of a COCO file that matter here. Annotations stay undecoded until each is needed."""

import re
from pathlib import Path
from typing import Any

import msgspec

from gridsight.data.problems import BadLabel, quoted
from gridsight.data.readers import text

type Id = int | float | str

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")


class Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    coco_url: str | None = None  # LVIS has only this
    width: float | str | None = None
    height: float | str | None = None

    @property
    def name(self) -> str:
        return self.file_name or self.coco_url or ""


class Category(msgspec.Struct):
    id: Id
    name: str | int
    supercategory: str | int | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False
    ignore: bool | None = False
    attributes: Any = None
    """CVAT's export has `occluded` here, and a box's `rotation`."""


class Outline(msgspec.Struct):
    """An annotation whose `bbox` is empty or absent."""

    bbox: tuple[()] | None = None
    segmentation: Any = None


class Document(msgspec.Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[msgspec.Raw] | None = None


def key(id: Id) -> Id:
    """Tools mix 7, 7.0 and "7" within one file. The first two are equal already."""
    return int(id) if isinstance(id, str) and _PLAIN_INTEGER.fullmatch(id) else id


def read_document(path: Path) -> Document:
    """A file whose images and categories each have an id of their own. Categories come in order of id."""
    document = text.json_document(path, Document, "a COCO file of boxes")
    images: dict[Id, Image] = {}
    categories: dict[Id, Category] = {}
    for image in document.images:
        _require_same(images.setdefault(key(image.id), image), image, path)
    for category in document.categories:
        _require_same(categories.setdefault(key(category.id), category), category, path)
    in_order = sorted(categories, key=lambda id: (isinstance(id, str), id))
    return Document(list(images.values()), [categories[id] for id in in_order], document.annotations)


def _require_same(first: Image | Category, other: Image | Category, path: Path) -> None:
    if first is not other and first.name != other.name:
        both = f"{quoted(first.name)} and {quoted(other.name)}"
        raise BadLabel(
            path, f"{both} share the id {quoted(first.id)}, so their boxes cannot be told apart: renumber one"
        )
