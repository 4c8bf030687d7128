"""The boxes of a table that has a row for each."""

import re
from contextlib import suppress
from dataclasses import replace

from gridsight.core.errors import UnreadableImage
from gridsight.core.images import read_header
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, quoted
from gridsight.data.readers import cells, text
from gridsight.data.readers.columns import Columns
from gridsight.data.readers.geometry import around_centre

_POINT_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d?\.\d{3}")
_EMPTY = {"", "nan", "na", "n/a", "null", "none", "[]"}
_BACKGROUNDS = {"background", "negative", "normal", "healthy", "empty", "0"}
"""Names that may also be classes, so they mark an empty image only in rows without a box."""
_ENOUGH_ROWS = 20
"""A width exceeds its box's left edge by chance, but hardly this often without exception."""


class BoxRows:
    def __init__(self, file: File, columns: Columns, builder: DatasetBuilder) -> None:
        self._file, self._columns, self._builder = file, columns, builder
        self._images: dict[tuple[str, File], int] = {}
        self._boxed: set[str] = set()
        self._unboxed: dict[str, int] = {}
        self._count = self._like_corners = self._overflowing = 0
        self._has_decimal_comma = False
        self._doubtful_number: BadLabel | None = None
        self._first: tuple[File, float, float] | None = None

    def add(self, row: dict[str, str], image: File, split: str, line: int) -> int:
        """Returns the image's position in its split."""
        columns, name = self._columns, row["label"]
        size = text.stated_size(*(row.get(role, "") for role in columns.size))
        if (owner := self._images.get((split, image))) is None:
            owner = self._images[split, image] = self._builder[split].add_image(image, self._file, size)
        if name not in self._boxed and names.means_nothing_found(name):
            return owner
        if all(row[role].lower() in _EMPTY for role in columns.box):
            if name.lower() not in _EMPTY:
                self._unboxed.setdefault(name, line)
            return owner
        x, y, third, fourth = self._numbers(row, line)
        self._count += 1
        self._like_corners += x < third and y < fourth
        self._overflowing += all(size) and (x + third > size[0] + 1 or y + fourth > size[1] + 1)
        self._first = self._first or ((image, third, fourth) if x or y else None)
        if columns.box_form == "centre and size":
            box = around_centre(x, y, third, fourth)
        else:
            box = (x, y, third, fourth) if columns.box_form == "corners" else (x, y, x + third, y + fourth)
        ignored = row.get("ignored") != "-1" and text.flag(
            row.get("ignored", ""), "the difficult or crowd flag"
        )
        self._builder[split].add_label(owner, self._builder.label(name), line, box, ignored)
        self._boxed.add(name)
        return owner

    def finish(self) -> None:
        """Some misreadings show only in the table as a whole."""
        path, line = self._file.path, self._columns.header.line
        if self._has_decimal_comma and self._doubtful_number:
            raise self._doubtful_number
        for name, at in self._unboxed.items():
            if name in self._boxed or name.lower() not in _BACKGROUNDS:
                message = (
                    f"{quoted(name)} has no box: "
                    "fill it in, or empty the class too if the image shows nothing"
                )
                self._builder.report(Kind.MALFORMED, path, message, at)
        if self._columns.box == ("packed box",) and self._like_corners == self._count > 0:
            kind = Kind.MALFORMED if self._overflowing or self._count >= _ENOUGH_ROWS else Kind.DOUBTFUL
            message = (
                "its boxes are read as x, y, width, height, but could be corners: "
                "call the column `bbox_xywh` or `bbox_xyxy`"
            )
            self._builder.report(kind, path, message, line)
        if self._columns.box[2:] == ("width", "height") and self._first:
            with suppress(UnreadableImage):
                if read_header(self._first[0].path).size == self._first[1:]:
                    message = (
                        "`width` and `height` are the image's, so the box lacks its own: "
                        "call its columns xmin, ymin, xmax and ymax"
                    )
                    raise BadLabel(path, message, line)

    def _numbers(self, row: dict[str, str], line: int) -> list[float]:
        if len(self._columns.box) == 4:
            return [self._number(row[role], role, line) for role in self._columns.box]
        cell = row[self._columns.box[0]]
        if len(parts := re.split(r"[\s,;]+", cell.strip("[]() "))) != 4:
            raise ValueError(f"the box is {quoted(cell)}, not four numbers: give each box a row of its own")
        return [text.number(part, "a coordinate") for part in parts]

    def _number(self, cell: str, role: str, line: int) -> float:
        header = self._columns.header
        title = header.titles[self._columns.at[role]]
        self._has_decimal_comma |= text.has_decimal_comma(cell)
        if (
            not self._doubtful_number
            and _POINT_MAYBE_THOUSANDS.fullmatch(cell)
            and not self._columns.relative
        ):
            message = (
                f"{title} is {quoted(cell)} among decimal commas: write it without a thousands separator"
            )
            self._doubtful_number = BadLabel(self._file.path, message, line)
        # Spreadsheets separate cells with semicolons just where the comma is the decimal mark.
        return text.number(cell, title, comma_is_decimal=header.delimiter == ";" or self._columns.relative)


def with_described_classes(dataset: Dataset, builder: DatasetBuilder) -> Dataset:
    """Open Images calls its classes `/m/01yrx` and the like, and has their names in a table of its own."""
    survey = builder.survey
    known: dict[str, str] = {}
    if any(name.startswith(("/m/", "/g/")) for name in dataset.classes):
        for folder, contents in survey.listing.walk(survey.root, survey.is_off_limits):
            for file in (File(folder, name) for name in contents.others):
                if file.suffix == ".csv" and re.search("class.descriptions|^classes", file.name):
                    survey.used.add(file)
                    known |= {
                        row[0]: names.tidy(row[1])
                        for _, row in cells.rows(file.path, cells.Header(",", 0, []))
                        if len(row) > 1 and row[1]
                    }
    described = [known.get(name, name) for name in dataset.classes]
    # A bat and a mouse each name two things.
    classes = (
        name if described.count(name) == 1 else f"{name} ({code})"
        for name, code in zip(described, dataset.classes, strict=True)
    )
    return replace(dataset, classes=tuple(classes))
