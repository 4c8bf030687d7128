"""CreateML: a JSON list of images, whose boxes are a centre and a size in pixels."""

import re

import msgspec

from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.paths import File
from gridsight.data.readers import text
from gridsight.data.readers.base import Format, one_per_split
from gridsight.data.readers.geometry import around_centre
from gridsight.data.readers.shapes import Collector, Shape
from gridsight.data.survey import Survey

_LIST = re.compile(rb'\s*\[\s*\{.*?"annotations?"\s*:\s*\[(\s*\]|\s*\{[^\[\]]*?"coordinates")', re.DOTALL)


class _Coordinates(msgspec.Struct):
    x: float
    y: float
    width: float
    height: float


class _Annotation(msgspec.Struct):
    label: str | int
    coordinates: _Coordinates


class _Image(msgspec.Struct):
    """Apple's own examples use both spellings of each key."""

    image: str = ""
    imagefilename: str = ""
    annotations: list[_Annotation] | None = None
    annotation: list[_Annotation] | None = None


def _group(files: list[File], survey: Survey) -> list[list[File]]:
    """labelImg writes a file per image, and other tools one per split."""
    return [files] if any(map(survey.is_named_after_image, files)) else one_per_split(files, survey)


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    collector = Collector(builder)
    for file in files:
        split = builder.survey.split_of_file(file)
        with builder.noting_faults(file, split):
            for entry in text.json_document(file.path, list[_Image], "a CreateML file"):
                with builder.noting_faults(file, split):
                    image = builder.finder.find_or_expect(
                        entry.image or entry.imagefilename, file.folder, split
                    )
                    if entry.annotations is None and entry.annotation is None:
                        raise ValueError(
                            f"{image.name} has no `annotations`: give it an empty list if it shows nothing"
                        )
                    shapes = [
                        Shape(str(one.label), around_centre(*msgspec.structs.astuple(one.coordinates)))
                        for one in entry.annotations or entry.annotation or []
                    ]
                    collector.add(image, file, split, shapes)
    return collector.build("createml")


FORMAT = Format("CreateML", (".json",), lambda _, start: _LIST.match(start), _read, _group, per_image=True)
