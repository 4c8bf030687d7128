"""The header of a table: where it is, how cells are separated, and what each column holds."""

import csv
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, TypeAlias

from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.listing import is_image
from gridsight.data.problems import BadLabel, quoted
from gridsight.data.readers.text import is_flag, lines

BoxForm: TypeAlias = Literal["corners", "corner and size", "centre and size"]

_MAX_TITLE_LINES = 30
_TRIAL_ROWS = 100

# Spellings in lower case, without spaces or punctuation. An earlier group wins over a later one.
_SPELLINGS = {
    "image": (
        "filepath filepaths imagepath imgpath path",
        "filename filenames file fname imagefile imagefilename imagename imgname",
        "image images img photo picture imageindex",
        "imageid imgid",
        "id idcode",
        "name",
    ),
    "label": (
        "classname labelname categoryname",
        "label labels class classes category findinglabels",
        "species breed target tag tags diagnosis",
        "classid labelid categoryid",
        "name",
    ),
    "split": ("split subset partition", "set"),
    "group": (
        "group groupid",
        "patient patientid subjectid",
        "lesionid studyid",
        "video videoid sequenceid",
        "camera cameraid",
    ),
    "score": ("score",),
    "error": ("error",),
    "ignored": ("difficult", "iscrowd", "ignore"),
    "left": ("xmin x1 minx left xtl bboxxmin bboxx1 bboxleft",),
    "top": ("ymin y1 miny top ytl bboxymin bboxy1 bboxtop",),
    "right": ("xmax x2 maxx right xbr bboxxmax bboxx2",),
    "bottom": ("ymax y2 maxy bottom ybr bboxymax bboxy2",),
    "x": ("bboxx boxx", "x"),
    "y": ("bboxy boxy", "y"),
    "x centre": ("xcenter xcentre centerx centrex cx xc",),
    "y centre": ("ycenter ycentre centery centrey cy yc",),
    "box width": ("bboxwidth bboxw boxwidth boxw", "w"),
    "box height": ("bboxheight bboxh boxheight boxh", "h"),
    "image width": ("imagewidth imgwidth",),
    "image height": ("imageheight imgheight",),
    "width": ("width",),
    "height": ("height",),
    "packed box": ("bbox", "box", "boxes", "bboxes", "boundingbox"),
}
_ORIGINS: tuple[tuple[str, str, BoxForm], ...] = (
    ("left", "top", "corner and size"),
    ("x", "y", "corner and size"),
    ("x centre", "y centre", "centre and size"),
)
_BOX_ONLY = {"left", "top", "right", "bottom", "x centre", "y centre", "packed box"}


@dataclass(frozen=True)
class Columns:
    delimiter: str
    line: int
    """The header's line; data starts after it. 0 for a table without one."""
    titles: list[str]
    at: dict[str, int]
    """The position of each role in `_SPELLINGS` that the table has."""
    box: tuple[str, ...] = ()
    """The four roles that make a box; none for classification."""
    box_form: BoxForm = "corners"
    size: tuple[str, str] = ("image width", "image height")
    flags: tuple[int, ...] = ()
    """In a table with a column of 0 and 1 for each class, the positions of those columns."""


def find_header(path: Path) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the first line that names an image column and labels or a box."""
    start = enumerate(islice(lines(path, MAX_DATASET_FILE_BYTES), _MAX_TITLE_LINES), 1)
    for position, (at, line) in enumerate((at, line) for at, line in start if line.strip()):
        for delimiter in ",;\t|":
            try:
                cells = [
                    cell.strip()
                    for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                ]
            except csv.Error:
                continue
            roles = _roles(cells)
            if "image" in roles and roles.keys() & {"label", *_BOX_ONLY}:
                return delimiter, at, cells
            if _flag_columns(path, delimiter, at, cells):
                return delimiter, at, cells
            if position == 0 and len(cells) == 2 and is_image(cells[0]):
                return delimiter, 0, ["image", "label"]
    raise BadLabel(
        path,
        "has no header with an `image` (or `filename`) column and either a `label` (or `class`) column, "
        "or a column of 0 and 1 for each class",
    )


def recognise_labels(path: Path) -> None:
    """`find_header`, but neither `predict`'s own output nor a table of mixed notes passes for labels."""
    delimiter, line, titles = find_header(path)
    if _roles(titles).keys() >= {"score", "error"}:
        raise BadLabel(path, "holds predictions: name the file itself to use them as labels")
    if {"top1", "best_threshold"} & set(titles):
        raise BadLabel(path, "holds the scores of a run, not labels")
    for at, cell in _first_cells(path, delimiter, line, _flag_columns(path, delimiter, line, titles)):
        if not is_flag(cell) and cell.strip() != titles[at]:
            raise BadLabel(
                path, f"has no `label` column, and {quoted(titles[at])} is {quoted(cell)}, not 0 or 1"
            )


def read_columns(path: Path) -> Columns:
    delimiter, line, titles = find_header(path)
    roles = _roles(titles)
    if flags := _flag_columns(path, delimiter, line, titles):
        named: dict[str, int] = {
            role: roles[role][0] for role in ("image", "split", "group") if role in roles
        }
        return Columns(delimiter, line, titles, named, flags=flags)
    for role, (first, *others) in roles.items():
        if others:
            both = f"'{titles[first]}' and '{titles[others[0]]}'"
            raise BadLabel(path, f"{both} could both be the {role} column: rename or remove one", line)
    at = {role: positions[0] for role, positions in roles.items()}
    if "label" not in at:
        raise BadLabel(path, "has boxes but no `label` (or `class`) column", line)
    if at.keys() >= set(corners := ("left", "top", "right", "bottom")):
        size = ("width", "height") if "width" in at else Columns.size
        return Columns(delimiter, line, titles, at, corners, "corners", size)
    for x, y, form in _ORIGINS:
        for sides in (("box width", "box height"), ("width", "height")):
            if at.keys() >= {x, y, *sides}:
                return Columns(delimiter, line, titles, at, (x, y, *sides), form)
    if at.keys() & _BOX_ONLY:
        raise BadLabel(path, "a box needs four columns, such as xmin, ymin, xmax, ymax", line)
    return Columns(delimiter, line, titles, at)


def _flag_columns(path: Path, delimiter: str, line: int, titles: list[str]) -> tuple[int, ...]:
    """The columns of the classes, if there are several and the first rows hold mostly 0 and 1."""
    roles = _roles(titles)
    if "image" not in roles or "label" in roles:
        return ()
    taken = roles["image"][:1] + roles.get("split", [])[:1] + roles.get("group", [])[:1]
    flags = tuple(at for at, title in enumerate(titles) if title and at not in taken)
    cells = [cell for _, cell in _first_cells(path, delimiter, line, flags) if cell.strip()]
    return flags if len(flags) > 1 and 2 * sum(map(is_flag, cells)) > len(cells) else ()


def _first_cells(path: Path, delimiter: str, line: int, columns: tuple[int, ...]) -> list[tuple[int, str]]:
    """Each with its column."""
    body = islice(lines(path, MAX_DATASET_FILE_BYTES), line, line + _TRIAL_ROWS)
    try:
        return [
            (at, row[at]) for row in csv.reader(body, delimiter=delimiter) for at in columns if at < len(row)
        ]
    except csv.Error:
        return []


def _roles(cells: list[str]) -> dict[str, list[int]]:
    """For each role, the columns with its best spelling."""
    # A unit in brackets, as in `xmin (px)`, is no part of the name.
    unused = {at: re.sub(r"\([^()]*\)|[\W_]", "", cell.lower()) for at, cell in enumerate(cells)}
    roles = {}
    for role, groups in _SPELLINGS.items():
        for group in map(str.split, groups):
            if positions := [at for at, title in unused.items() if title in group]:
                roles[role] = positions
                unused = {at: title for at, title in unused.items() if at not in positions}
                break
    return roles
