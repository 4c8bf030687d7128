"""Detections as a label file per image, for a labelling tool to start from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from gridsight.core.errors import GridsightError
from gridsight.core.files import replacing
from gridsight.core.results import CORNERS, Detections
from gridsight.writers.targets import (
    WHOLE,
    Origin,
    Targets,
    Write,
    boxes_only,
    origin_of,
    require_new,
    still_images,
)

_CLASS_LIST = "classes.txt"


@contextmanager
def voc_writer(folder: Path, inputs: Sequence[Origin], shard: slice = WHOLE) -> Iterator[Write]:
    """An XML file for each image in a new or empty folder."""
    yield boxes_only(folder, _writer(folder, inputs, shard, ".xml", _voc_text))


@contextmanager
def yolo_writer(
    folder: Path, inputs: Sequence[Origin], classes: Sequence[str], shard: slice = WHOLE
) -> Iterator[Write]:
    """A text file for each image in a new or empty folder, and the model's `classes` in a list."""
    write_labels, listed = _writer(folder, inputs, shard, ".txt", _yolo_text), folder / _CLASS_LIST
    lines = "".join(f"{' '.join(name.splitlines())}\n" for name in classes)
    if listed.exists() and listed.read_bytes() != _encoded(lines):
        raise GridsightError(f"{listed}: lists other classes than the model's; choose another folder")

    def write(result: Detections) -> None:
        if not listed.exists():  # Not before now, so that a run that fails leaves the folder empty.
            _save(listed, lines)
        write_labels(result)

    yield boxes_only(folder, write)


def _writer(
    folder: Path, inputs: Sequence[Origin], shard: slice, suffix: str, text_of: Callable[[Detections], str]
) -> Callable[[Detections], None]:
    targets = Targets(
        folder,
        still_images(inputs),
        lambda name: name.with_suffix(suffix),
        {_CLASS_LIST: "the list of classes"},
    )
    require_new(folder, shard, (targets[image] for image in still_images(inputs[shard])))
    return lambda result: _save(targets[origin_of(result)], text_of(result))


def _save(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(_encoded(text))


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _yolo_text(result: Detections) -> str:
    corners = result.boxes.reshape(-1, 2, 2) / (result.width, result.height)
    rows = zip(result.indices, corners.mean(axis=1), corners[:, 1] - corners[:, 0], strict=True)
    return "".join(
        f"{index} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n" for index, (x, y), (width, height) in rows
    )


def _voc_text(result: Detections) -> str:
    root = _element("annotation", filename=Path(result.source).name)
    root.append(_element("size", width=result.width, height=result.height, depth=3))
    # Whole pixels, since many tools read nothing else.
    for label, box in zip(result.labels.tolist(), result.pixel_boxes().tolist(), strict=True):
        thing = _element("object", name=label, pose="Unspecified", truncated=0, difficult=0)
        thing.append(_element("bndbox", **dict(zip(CORNERS, box, strict=True))))
        root.append(thing)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _element(tag: str, **children: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    for name, value in children.items():
        ElementTree.SubElement(element, name).text = str(value)
    return element
