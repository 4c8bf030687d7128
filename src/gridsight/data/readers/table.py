"""CSV and TSV, with a row per image, which may have several labels, or a row per box."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gridsight.core.text import from_spreadsheet_text
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, quoted
from gridsight.data.readers import text
from gridsight.data.readers.columns import Columns, find_header, read_columns, recognise_labels
from gridsight.data.survey import Survey

_END = "\0"
"""A last line that no file has. A quote that is never closed swallows it, along with the rows before."""
_SEPARATORS = re.compile("[|;]")
"""Between the labels in one cell. Spaces and commas are too common within names."""
_MOST_SLIPS = 0.02
_POINT_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d?\.\d{3}")


def find(survey: Survey) -> list[list[Path]]:
    # A competition's sample submission has the columns of labels, filled with placeholders.
    files = [
        f for f in survey.files(".csv", ".tsv") if survey.stands_alone or "submission" not in f.name.lower()
    ]
    return survey.label_sets(files, find_header if survey.stands_alone else recognise_labels)


def read(files: list[Path], builder: DatasetBuilder) -> Dataset:
    tables = [_Table(file, builder) for file in files]
    for table in tables:
        if bool(table.columns.box) != bool(tables[0].columns.box):
            raise BadLabel(table.file.path, f"only one of this file and {files[0].name} has boxes")
        table.read()
    if tables[0].columns.flags and not builder.survey.stands_alone:
        _refuse_among_class_folders(files[0], builder)
    builder.report_unlabelled()
    return builder.build("detection" if tables[0].columns.box else "classification", "csv")


def _refuse_among_class_folders(table: Path, builder: DatasetBuilder) -> None:
    """Columns of 0 and 1 may as well be notes on the images, such as whether they are blurred."""
    folders = {folder.name for folder in builder.finder.claimed_folders()}
    if (
        sum(not (names.split_mentioned(one) or names.named_like(one, names.IMAGE_FOLDERS)) for one in folders)
        > 1
    ):
        raise BadLabel(
            table, "its columns or the images' folders may be the classes: name this file, or move it away"
        )


class _Table:
    def __init__(self, path: Path, builder: DatasetBuilder) -> None:
        self.file, self.columns = File.at(path), read_columns(path)
        self._builder = builder
        self._default_split = builder.survey.split_of_file(path)
        self._images: dict[tuple[str, File], int] = {}
        classes = builder.declare([self.columns.titles[at] for at in self.columns.flags], path)
        self._flagged = dict(zip(self.columns.flags, classes, strict=True))
        self._blanks: list[tuple[str, File, str, int]] = []
        self._image_hashes, self._row_hashes = array("q"), array("q")
        self._has_several_labels = self._has_decimal_comma = False
        self._doubtful_number: BadLabel | None = None

    def read(self) -> None:
        for line, cells in _rows(self.file.path, self.columns):
            row = {
                role: from_spreadsheet_text(cells[at]) if at < len(cells) else ""
                for role, at in self.columns.at.items()
            }
            with self._builder.noting_faults(self.file, self._default_split, line):
                split = self._split_of(row)
                if not self._builder.survey.wants(split):
                    continue
                if any(cells[len(self.columns.titles) :]) or len(cells) == 1:
                    raise ValueError(
                        f"the header has {len(self.columns.titles)} cells, and this row {len(cells)}: "
                        f"separate them with {self.columns.delimiter!r}, and quote any cell that holds one"
                    )
                if not row["image"]:
                    raise ValueError("the row names no image")
                image = self._builder.finder.find_or_expect(row["image"], self.file.folder, split)
                self._last: int | None = None
                if self.columns.flags:
                    self._add_flagged(cells, image, split, line)
                else:
                    (self._add_box if self.columns.box else self._add_class)(row, image, split, line)
                if row.get("group") and (owner := self._images.get((split, image), self._last)) is not None:
                    self._builder[split].set_group(owner, row["group"])
        if self._has_decimal_comma and self._doubtful_number:
            raise self._doubtful_number
        self._settle_blanks()
        self._refuse_a_row_per_label()

    def _refuse_a_row_per_label(self) -> None:
        """A few images listed under two classes are slips, which `check` names."""
        rows, images = (
            np.count_nonzero(np.diff(np.sort(hashes))) for hashes in (self._row_hashes, self._image_hashes)
        )
        if (again := rows - images) > max(2, rows * _MOST_SLIPS):
            advice = "join its classes in one cell with |, or keep one"
            message = f"{again:,} rows give an image a second class: {advice}"
            self._builder.report(Kind.MALFORMED, self.file.path, message)

    def _split_of(self, row: dict[str, str]) -> str:
        split = names.split_mentioned(row.get("split", "")) or self._default_split
        if "split" in row and split == "all":
            raise ValueError(f"the split is {quoted(row['split'])}, not train, val or test")
        return split

    def _add_class(self, row: dict[str, str], image: File, split: str, line: int) -> None:
        if classes := [name for name in _SEPARATORS.split(row["label"]) if name.strip()]:
            self._has_several_labels |= len(classes) > 1
            self._add_labels(map(self._builder.label, classes), image, split, line)
        else:
            self._blanks.append((row["image"], image, split, line))

    def _settle_blanks(self) -> None:
        """Among lists of labels, an empty cell is the empty list. Elsewhere it is a label not yet given."""
        for written, image, split, line in self._blanks:
            if self._has_several_labels:
                self._add_labels((), image, split, line)
            else:
                message = f"{quoted(written)} has no label, and is left out"
                self._builder.report(Kind.UNLABELLED, self.file.path, message, line, split)

    def _add_flagged(self, cells: list[str], image: File, split: str, line: int) -> None:
        titles = self.columns.titles
        if len(cells) <= self.columns.flags[-1]:
            raise ValueError(f"the header has {len(titles)} cells, and this row only {len(cells)}")
        marked = [label for at, label in self._flagged.items() if text.flag(cells[at], quoted(titles[at]))]
        self._add_labels(marked, image, split, line)

    def _add_labels(self, labels: Iterable[int], image: File, split: str, line: int) -> None:
        owner = self._last = self._builder[split].add_image(image, self.file)
        for label in (distinct := dict.fromkeys(labels)):
            self._builder[split].add_label(owner, label, line)
        self._image_hashes.append(identity := hash((split, image)))
        self._row_hashes.append(hash((identity, *distinct)))

    def _add_box(self, row: dict[str, str], image: File, split: str, line: int) -> None:
        if (split, image) not in self._images:
            size = text.stated_size(*(row.get(role, "") for role in self.columns.size))
            self._images[split, image] = self._builder[split].add_image(image, self.file, size)
        if not row["label"] and not any(row[role] for role in self.columns.box):
            return  # an image with nothing in it
        x, y, third, fourth = (self._number(row[role], role, line) for role in self.columns.box)
        if self.columns.box_form == "centre and size":
            x, y = x - third / 2, y - fourth / 2
        box = (x, y, third, fourth) if self.columns.box_form == "corners" else (x, y, x + third, y + fourth)
        ignored = text.flag(row.get("ignored", ""), "the difficult or crowd flag")
        label = self._builder.label(row["label"])
        self._builder[split].add_label(self._images[split, image], label, line, box, ignored)

    def _number(self, cell: str, role: str, line: int) -> float:
        title = self.columns.titles[self.columns.at[role]]
        self._has_decimal_comma |= text.has_decimal_comma(cell)
        if not self._doubtful_number and _POINT_MAYBE_THOUSANDS.fullmatch(cell):
            message = (
                f"{title} is {quoted(cell)} among decimal commas: write it without a thousands separator"
            )
            self._doubtful_number = BadLabel(self.file.path, message, line)
        # Spreadsheets separate cells with semicolons just where the comma is the decimal mark.
        return text.number(cell, title, comma_is_decimal=self.columns.delimiter == ";")


def _rows(path: Path, columns: Columns) -> Iterator[tuple[int, list[str]]]:
    """Trimmed cells after their line number, without blank rows and the repeated headers of joined files."""
    body = islice(text.lines(path, MAX_DATASET_FILE_BYTES), columns.line, None)
    reader = csv.reader(chain(body, [_END]), delimiter=columns.delimiter, skipinitialspace=True)
    line = columns.line + 1
    try:
        for row in reader:
            if row == [_END]:
                return
            cells = [cell.strip() for cell in row]
            if _END in "".join(cells) or any(
                "\n" in cells[at] for at in columns.at.values() if at < len(cells)
            ):
                raise csv.Error("a quote is not closed on its line")
            if any(cells) and cells != columns.titles:
                yield line, cells
            line = columns.line + reader.line_num + 1
    except csv.Error as error:
        raise BadLabel(path, str(error), line) from error
