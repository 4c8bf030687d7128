"""Label Studio's JSON, JSON-MIN, CSV and TSV exports. Its coordinates are percentages of the image."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.listing import is_image
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, quoted
from gridsight.data.readers import cells, text
from gridsight.data.readers.base import Format
from gridsight.data.readers.geometry import Box, around_ellipse, around_points
from gridsight.data.readers.shapes import Collector, Shape

_KEYS = re.compile(
    rb'(?i)annotation[_ ]id|annotator|lead_time|rectanglelabels|"(?:data|result|annotations|completions)"'
)
_TASK_KEYS = ({"data", "annotations"}, {"data", "completions"}, {"result", "lead_time"})
_BOOKKEEPING = {
    "id",
    "annotation_id",
    "annotator",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
    "history",
}
_CHOICE_COLUMNS = ("choice", "choices", "label", "labels", "class", "category")
_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")


class _Region(msgspec.Struct):
    """A shape or a choice, with whichever of these fields its kind has."""

    x: float = math.nan
    y: float = math.nan
    width: float = math.nan
    height: float = math.nan
    across: float | None = msgspec.field(name="radiusX", default=None)
    down: float = msgspec.field(name="radiusY", default=math.nan)
    rotation: float | None = 0
    points: list[tuple[float, float]] | None = None
    original_width: float | None = None
    original_height: float | None = None
    choices: list[str] = []


class _Result(msgspec.Struct):
    value: dict[str, Any] = {}
    id: str | int | None = None
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    skipped: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []


class _Entry(NamedTuple):
    """One person's annotation of one image."""

    image: str
    regions: list[dict[str, Any]] | None
    """None if the task was skipped, or is still to do."""
    rank: tuple[bool, str] = (False, "")
    line: int = 0


def _recognise(path: Path, start: bytes) -> bool:
    keys = {key.strip(b'"').lower().replace(b" ", b"_").decode() for key in _KEYS.findall(start)}
    is_flat = "rectanglelabels" in keys or {"annotation_id", "annotator"} <= keys
    if path.suffix.lower() != ".json":
        return is_flat
    has_tasks = any(keys >= pair for pair in _TASK_KEYS)
    return start.lstrip().startswith(b"[") and (is_flat or has_tasks)


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    collector = Collector(builder)
    for file in files:
        split = builder.survey.split_of_file(file)
        by_image: dict[str, list[_Entry]] = {}
        for entry in _entries(file):
            by_image.setdefault(entry.image, []).append(entry)
        for written, entries in by_image.items():
            done = [entry for entry in entries if entry.regions is not None]
            entry = max(reversed(done or entries), key=lambda entry: entry.rank)
            with builder.noting_faults(file, split, entry.line):
                # An upload gets a prefix, which the user's own copy of the image lacks.
                image = builder.finder.find(written, file.folder, split)
                image = image or builder.finder.find_or_expect(
                    _UPLOAD_PREFIX.sub("", written), file.folder, split
                )
                if entry.regions is None:
                    message = f"{image.name} was skipped or is not annotated yet, and is left out"
                    builder.report(Kind.UNLABELLED, file.path, message, entry.line, split)
                    continue
                if len(done) > 1:
                    message = (
                        f"{image.name} has {len(done)} annotations: "
                        "only the ground truth or the newest is read"
                    )
                    builder.report(Kind.LEFT_OUT, file.path, message, entry.line, split)
                _add(entry.regions, image, file, split, entry.line, collector)
    return collector.build("label-studio", relative=True)


def _entries(file: File) -> Iterator[_Entry]:
    records: Iterable[tuple[int, dict[str, Any]]]
    if file.suffix == ".json":
        records = (
            (0, one) for one in text.json_document(file.path, list[dict[str, Any]], "a Label Studio export")
        )
    else:
        records = cells.records(file.path, "image", "annotation_id")
    for line, record in records:
        try:
            yield from _of_task(record) if isinstance(record.get("data"), dict) else [_of_row(record, line)]
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise BadLabel(file.path, f"task {quoted(record.get('id', ''))}: {error}", line) from error


def _of_task(record: dict[str, Any]) -> Iterator[_Entry]:
    task = msgspec.convert(record, _Task, strict=False)
    yield _Entry(image := _image_in(task.data)[1], None)
    for annotation in task.annotations or task.completions:
        # A shape and its label may be two results with one id.
        regions: dict[object, dict[str, Any]] = {}
        for at, result in enumerate(annotation.result):
            region = regions.setdefault(at if result.id is None else str(result.id), {})
            region |= result.value
            if result.original_width:
                region |= {"original_width": result.original_width, "original_height": result.original_height}
        if not (annotation.was_cancelled or annotation.skipped):
            yield _Entry(
                image, list(regions.values()), (annotation.ground_truth, annotation.updated_at or "")
            )


def _of_row(record: dict[str, Any], line: int) -> _Entry:
    """A flat record has the task's data, and a column for each control: JSON, or a lone choice as text."""
    title, image = _image_in(record)
    regions, plain = [], {}
    for key, value in record.items():
        if key == title or key in _BOOKKEEPING or not key:
            continue
        if isinstance(value, str) and value.startswith(("[", "{")):
            value = msgspec.json.decode(value)
        if isinstance(value, list | dict):
            regions += [
                {"choices": [one]} if isinstance(one, str) else one
                for one in (value if isinstance(value, list) else [value])
            ]
        else:
            plain[key] = value
    if not regions:
        named = [key for key in plain if key.lower() in _CHOICE_COLUMNS] or list(plain)
        if len(named) > 1:
            raise ValueError(
                f"{quoted(named[0])} or {quoted(named[1])} could be the class: export as JSON instead"
            )
        regions = [{"choices": [str(plain[key])]} for key in named if plain[key] not in ("", None)]
    is_done = regions or record.get("annotation_id") not in ("", None)
    regions = msgspec.convert(regions, list[dict[str, Any]])
    return _Entry(image, regions if is_done else None, (False, str(record.get("updated_at", ""))), line)


def _image_in(data: dict[str, Any]) -> tuple[str, str]:
    """The key and path of a task's image, which may be an upload, a URL or `/data/local-files/?d=PATH`."""
    paths = {
        key: value.rpartition("?d=")[2].partition("?")[0]
        for key, value in data.items()
        if isinstance(value, str)
    }
    keys = ["image"] if "image" in paths else [key for key, path in paths.items() if is_image(path)]
    if len(keys) != 1:
        raise ValueError(f"it has {len(keys)} images, not one: call the one that was labelled `image`")
    return keys[0], unquote(paths[keys[0]])


def _add(
    values: list[dict[str, Any]], image: File, file: File, split: str, line: int, collector: Collector
) -> None:
    shapes, tags, size = [], [], (0.0, 0.0)
    for value in values:
        region = msgspec.convert(value, _Region, strict=False)
        labels = [
            name for key in value if key.endswith("labels") for name in msgspec.convert(value[key], list[str])
        ]
        size = (
            text.stated_size(region.original_width, region.original_height) if region.original_width else size
        )
        box = _box(region)
        if box and not (labels or region.choices):
            raise ValueError(f"a region of {image.name} has no label: give it one, or delete it")
        if box or labels:
            shapes += [Shape(name, box, line=line) for name in labels or region.choices]
        else:
            tags += region.choices
    collector.add(image, file, split, shapes, tags, size, line)


def _box(region: _Region) -> Box | None:
    """In fractions of the image. Shapes turn clockwise about their x and y, by an angle among pixels."""
    if region.points:
        return around_points([x / 100 for x, _ in region.points], [y / 100 for _, y in region.points])
    if region.across is None and math.isnan(region.height):
        return None
    if math.isnan(region.x + region.y + (region.width if region.across is None else region.down)):
        raise ValueError("a region lacks a coordinate: export the project again")
    width, height = region.original_width or 0, region.original_height or 0
    if region.rotation and not (width and height):
        raise ValueError("a rotated region needs `original_width` and `original_height`")
    aspect = width / height if region.rotation else 1
    x, y, degrees = region.x * aspect, region.y, region.rotation or 0
    if region.across is not None:
        box = around_ellipse(x, y, region.across * aspect, region.down, degrees)
    else:
        turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
        side = region.width * aspect
        corners = [
            complex(x, y) + turn * complex(across, down)
            for across in (0, side)
            for down in (0, region.height)
        ]
        box = around_points([corner.real for corner in corners], [corner.imag for corner in corners])
    return box[0] / aspect / 100, box[1] / 100, box[2] / aspect / 100, box[3] / 100


FORMAT = Format("Label Studio", (".json", ".csv", ".tsv"), _recognise, _read)
