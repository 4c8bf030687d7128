"""Detections as a label file per image, for a labelling tool to start from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from gridsight.core.errors import GridsightError
from gridsight.core.files import replacing
from gridsight.core.results import Detections
from gridsight.data.listing import Listing
from gridsight.writers.targets import Write, boxes_only, image_of, mirrored

_CLASS_LIST = "classes.txt"


@contextmanager
def voc_writer(folder: Path, images: Sequence[Path]) -> Iterator[Write]:
    """An XML file for each of `images` in a new or empty folder."""
    yield _writer(folder, images, ".xml", _voc_text)


@contextmanager
def yolo_writer(folder: Path, images: Sequence[Path], classes: Sequence[str]) -> Iterator[Write]:
    """A text file for each of `images` in a new or empty folder, and the model's `classes` in a list."""
    write = _writer(folder, images, ".txt", _yolo_text)
    _save(folder / _CLASS_LIST, "".join(f"{' '.join(name.splitlines())}\n" for name in classes))
    yield write


def _writer(folder: Path, images: Sequence[Path], suffix: str, text_of: Callable[[Detections], str]) -> Write:
    if folder.is_file() or any(Listing()[folder]):
        raise GridsightError(
            f"{folder}: is not a new or empty folder, and labels are never written among others"
        )
    targets = mirrored(
        folder, images, lambda name: name.with_suffix(suffix), {_CLASS_LIST: "the list of classes"}
    )
    return boxes_only(folder, lambda result: _save(targets[image_of(result)], text_of(result)))


def _save(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def _yolo_text(result: Detections) -> str:
    corners = result.boxes.reshape(-1, 2, 2) / (result.width, result.height)
    rows = zip(result.indices, corners.mean(axis=1), corners[:, 1] - corners[:, 0], strict=True)
    return "".join(
        f"{index} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n" for index, (x, y), (width, height) in rows
    )


def _voc_text(result: Detections) -> str:
    root = _element("annotation", filename=image_of(result).name)
    root.append(_element("size", width=result.width, height=result.height, depth=3))
    for label, box in zip(result.labels.tolist(), result.boxes.tolist(), strict=True):
        # Whole pixels, since many tools read nothing else, and at least one of them each way.
        left, top, right, bottom = map(round, box)
        left, top = min(left, result.width - 1), min(top, result.height - 1)
        thing = _element("object", name=label, pose="Unspecified", truncated=0, difficult=0)
        thing.append(
            _element("bndbox", xmin=left, ymin=top, xmax=max(right, left + 1), ymax=max(bottom, top + 1))
        )
        root.append(thing)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _element(tag: str, **children: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    for name, value in children.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element
