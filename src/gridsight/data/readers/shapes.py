"""What labelling tools have in common: each image has shapes for detection, or tags for classification."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_SMALL_FILE_BYTES
from gridsight.data.paths import File
from gridsight.data.problems import Kind, quoted
from gridsight.data.readers import text
from gridsight.data.readers.geometry import Box


class Shape(NamedTuple):
    name: str | None
    """None for a region that is ignored for every class."""
    box: Box | None
    """None for a shape without area, such as a point."""
    ignored: bool = False
    line: int = 0


class Collector:
    """The dataset is for classification if it turns out to have tags and no boxes."""

    def __init__(self, builder: DatasetBuilder) -> None:
        self.builder = builder
        self._classes: set[int] = set()
        self._regions: list[tuple[str, int, Box, int]] = []
        self._without_boxes: list[tuple[str, File, File, Sequence[str], int]] = []

    def add(
        self,
        image: File,
        file: File,
        split: str,
        shapes: Iterable[Shape],
        tags: Sequence[str] = (),
        size: Sequence[float] = (0, 0),
        line: int = 0,
    ) -> None:
        builder, owner = self.builder, None
        for name, box, ignored, at in shapes:
            if box is None:
                message = f"the {quoted(name)} of {image.name} is no box, polygon or ellipse, and is left out"
                builder.report(Kind.LEFT_OUT, file.path, message, at, split)
                continue
            owner = builder[split].add_image(image, file, size) if owner is None else owner
            if name is None:
                self._regions.append((split, owner, box, at))
            else:
                self._classes.add(label := builder.label(name))
                builder[split].add_label(owner, label, at, box, ignored)
        if owner is None:
            self._without_boxes.append((split, image, file, tags, line))

    @property
    def is_tagged(self) -> bool:
        return not (self._classes or self._regions) and any(tags for *_, tags, _ in self._without_boxes)

    def build(self, format: str, *, relative: bool = False) -> Dataset:
        builder, tagged = self.builder, self.is_tagged
        for split, image, file, tags, line in self._without_boxes:
            if tagged and not tags:
                builder.report(
                    Kind.UNLABELLED, file.path, f"{image.name} has no class, and is left out", line, split
                )
                continue
            if tags and not tagged:
                message = (
                    f"{image.name} is tagged {quoted(tags[0])} but has no box, so it counts as background"
                )
                builder.report(Kind.LEFT_OUT, file.path, message, line, split)
            with builder.noting_faults(file, split, line):
                labels = dict.fromkeys(map(builder.label, tags if tagged else ()))
                owner = builder[split].add_image(image, file)
                for label in labels:
                    builder[split].add_label(owner, label, line)
        for split, owner, box, line in self._regions:
            for label in sorted(self._classes):
                builder[split].add_label(owner, label, line, box, ignored=True)
        builder.report_unlabelled()
        return builder.build("classification" if tagged else "detection", format, relative=relative)


def read_rows(
    files: list[File], builder: DatasetBuilder, format: str, shape_in: Callable[[str], Shape | None]
) -> Dataset:
    """For a text file per image, with a shape on each row."""
    collector = Collector(builder)
    for file in files:
        with builder.noting_faults(file, split := builder.survey.split_of(file.folder)):
            shapes = []
            for line, row in text.entries(file.path, MAX_SMALL_FILE_BYTES):
                with builder.noting_faults(file, split, line):
                    if shape := shape_in(row):
                        shapes.append(shape._replace(line=line))
            collector.add(builder.finder.find_or_expect(file.stem, file.folder, split), file, split, shapes)
    return collector.build(format)
