"""The rows of a CSV or TSV file, as spreadsheets and people save them."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.problems import BadLabel
from gridsight.data.readers import text

_MAX_TITLE_LINES = 30
_TRIAL_ROWS = 100
_END = "\0"
"""A last line that no file has. A quote that is never closed swallows it, along with the rows before."""


class Header(NamedTuple):
    delimiter: str
    line: int
    """Data starts after it. 0 for a table without a header."""
    titles: list[str]


def plain(title: str) -> str:
    """In lower case, without punctuation or a unit in brackets, as in `xmin (px)`."""
    return re.sub(r"\([^()]*\)|[\W_]", "", title.lower())


def possible_headers(path: Path) -> Iterator[Header]:
    """Each of the first lines, cut at each delimiter. A title may come before the header."""
    for at, line in enumerate(islice(text.lines(path, MAX_DATASET_FILE_BYTES), _MAX_TITLE_LINES), 1):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                if any(cells := next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))):
                    yield Header(delimiter, at, [cell.strip() for cell in cells])


def rows(path: Path, header: Header, one_line: Collection[int] = ()) -> Iterator[tuple[int, list[str]]]:
    """Trimmed cells after their line number, without blank rows and the repeated headers of joined files.

    A line break within one of the columns `one_line` can only come from a stray quote.
    """
    body = islice(text.lines(path, MAX_DATASET_FILE_BYTES), header.line, None)
    reader = csv.reader(chain(body, [_END]), delimiter=header.delimiter, skipinitialspace=True)
    line = header.line + 1
    try:
        for row in reader:
            if row == [_END]:
                return
            cells = [cell.strip() for cell in row]
            joined = "".join(cells)
            if _END in joined or (
                "\n" in joined and any("\n" in cells[at] for at in one_line if at < len(cells))
            ):
                raise csv.Error("a quote is not closed on its line: close or remove it")
            if joined and cells != header.titles:
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BadLabel(path, str(error), line) from error


def first_columns(path: Path, header: Header) -> list[list[str]]:
    """For each title, its filled cells in the first rows: enough to tell what the column holds."""
    columns: list[list[str]] = [[] for _ in header.titles]
    with suppress(BadLabel):
        for _, cells in islice(rows(path, header), _TRIAL_ROWS):
            for column, cell in zip(columns, cells, strict=False):
                column += [cell] * bool(cell)
    return columns


def require_width(cells: list[str], header: Header) -> None:
    if any(cells[len(header.titles) :]) or len(cells) == 1:
        raise ValueError(
            f"the header has {len(header.titles)} cells, and this row {len(cells)}: "
            f"separate them with {header.delimiter!r}, and quote any cell that holds one"
        )


def records(path: Path, *marks: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows by their lower-case titles, after their line number. The header has one of `marks`."""
    for header in possible_headers(path):
        if (
            not set(marks).isdisjoint(titles := [title.lower().replace(" ", "_") for title in header.titles])
            and len(titles) > 1
        ):
            break
    else:
        raise BadLabel(path, f"has no header with `{marks[0]}`: export it again")
    needed = max(at for at, title in enumerate(titles) if title)
    for line, cells in rows(path, header, range(len(titles))):
        try:
            require_width(cells, header)
            if len(cells) < needed:
                raise ValueError(f"the header has {len(titles)} cells, and this row only {len(cells)}")
        except ValueError as error:
            raise BadLabel(path, str(error), line) from error
        yield line, dict(zip(titles, cells, strict=False))
