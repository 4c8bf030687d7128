"""The header of a table: where it is, and what each column holds."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

from gridsight.data import names
from gridsight.data.listing import is_image
from gridsight.data.problems import BadLabel, quoted
from gridsight.data.readers.cells import Header, first_columns, possible_headers
from gridsight.data.readers.text import is_flag, is_number

BoxForm: TypeAlias = Literal["corners", "corner and size", "centre and size"]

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
        "label labels class classes category categories findinglabel findinglabels",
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
    "ignored": ("difficult", "iscrowd isgroupof", "ignore"),
    "left": ("xmin x1 minx left xtl bboxxmin bboxx1 bboxleft startx xstart topleftx",),
    "top": ("ymin y1 miny top ytl bboxymin bboxy1 bboxtop starty ystart toplefty",),
    "right": ("xmax x2 maxx right xbr bboxxmax bboxx2 endx xend bottomrightx",),
    "bottom": ("ymax y2 maxy bottom ybr bboxymax bboxy2 endy yend bottomrighty",),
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
    "packed corners": ("bboxxyxy boxxyxy xyxy",),
    "packed size": ("bboxxywh boxxywh xywh",),
    "packed box": ("bbox", "box", "boxes", "bboxes", "boundingbox"),
}
_FROM_ZERO = {"x0": "xmin", "y0": "ymin", "x1": "xmax", "y1": "ymax"}
_CORNERS = ("left", "top", "right", "bottom")
_ORIGINS: tuple[tuple[str, str, BoxForm], ...] = (
    ("left", "top", "corner and size"),
    ("x", "y", "corner and size"),
    ("x centre", "y centre", "centre and size"),
)
_PACKED = ("packed corners", "packed size", "packed box")
_BOX_ONLY = {*_CORNERS, "x centre", "y centre", *_PACKED}
_PLURALS = {"labels", "classes", "categories", "tags", "findinglabels"}
_NOT_CLASSES = {"fold", "kfold", "sex", "gender", "age", "index", "unnamed0", "isvalid"}
_OPEN_IMAGES = {"imageid", "labelname"}
_NAME_THE_BOX = "call a box's columns xmin, ymin, xmax and ymax, or remove them"
_NUMBERS = re.compile(r"\W*(-?\d+(\.\d*)?[^\w.]+){3,}-?\d+(\.\d*)?\W*")


@dataclass(frozen=True)
class Columns:
    header: Header
    at: dict[str, int]
    """The position of each role in `_SPELLINGS` that the table has."""
    box: tuple[str, ...] = ()
    """The four roles that make a box, or the one that holds four numbers; none for classification."""
    box_form: BoxForm = "corners"
    size: tuple[str, str] = ("width", "height")
    """The roles of the image's width and height."""
    relative: bool = False
    """Whether boxes are fractions of the image, as in Open Images."""
    flags: tuple[int, ...] = ()
    """In a table with a column of 0 and 1 for each class, the positions of those columns."""
    unread: tuple[int, ...] = ()
    """Columns that are not read, though they could be labels."""

    @property
    def is_plural(self) -> bool:
        return _plain(self.header.titles[self.at["label"]]) in _PLURALS


def read_columns(path: Path) -> Columns:
    header = _find_header(path)
    titles, roles, values = header.titles, _roles(header.titles), first_columns(path, header)
    for role in ("image", "label", "split", *_BOX_ONLY):
        if len(rivals := roles.get(role, [])) > 1:
            both = f"'{titles[rivals[0]]}' and '{titles[rivals[1]]}'"
            raise BadLabel(path, f"{both} could both be the {role} column: rename or remove one", header.line)
    at = {role: positions[0] for role, positions in roles.items()}
    if "group" in at and "split" not in at and all(map(names.split_called, values[at["group"]] or [""])):
        at["split"] = at.pop("group")
    if flags := _flag_columns(header, values):
        at = {role: at[role] for role in ("image", "split", "group") if role in at and at[role] not in flags}
        unread = (one for one, title in enumerate(titles) if title and one not in (*flags, *at.values()))
        return Columns(header, at, flags=flags, unread=tuple(unread))
    if "label" not in at:
        message = "has boxes but no `label` (or `class`) column: add one, or rename the one that it has"
        raise BadLabel(path, message, header.line)
    is_open_images = set(map(_plain, titles)) >= _OPEN_IMAGES
    if columns := _with_box(Columns(header, at)):
        numbers = (cell.replace(",", ".") for role in columns.box for cell in values[at[role]])
        return replace(
            columns, relative=is_open_images and all(re.match(r"-?[01]?(\.|$)|.*e-", n) for n in numbers)
        )
    if at.keys() & _BOX_ONLY:
        raise BadLabel(path, f"a box needs four columns: {_NAME_THE_BOX}", header.line)
    if is_open_images and "confidence" in map(_plain, titles):
        raise BadLabel(
            path, "has Open Images' labels of whole images, which are not read: use its file of boxes"
        )
    return Columns(header, at, unread=_numbers_besides(path, header, at, values))


def is_output(header: Header) -> bool:
    """Whether gridsight wrote the table, as predictions or scores."""
    titles = set(header.titles)
    return ("score" in titles and bool(titles & {"error", "suggested"})) or bool(
        titles & {"top1", "best_threshold"}
    )


def _find_header(path: Path) -> Header:
    """The first line that names an image column and labels or a box, unless the data starts without one."""
    for header in possible_headers(path):
        cells, roles = header.titles, _roles(header.titles)
        if "image" in roles and roles.keys() & {"label", *_BOX_ONLY}:
            return header
        if "image" in roles and _flag_columns(header, first_columns(path, header)):
            return header
        if len(cells) > 1 and is_image(cells[0]):
            if len(cells) in (2, 6) and header.line == next(possible_headers(path)).line:
                if len(cells) == 2:
                    return Header(header.delimiter, 0, ["image", "label"])
                retinanet = Header(header.delimiter, 0, ["image", *_CORNERS, "label"])
                if _are_corners(*first_columns(path, retinanet)[1:5], slips=0.1):
                    return retinanet
            break
    raise BadLabel(
        path,
        "has no header that is understood: add one with `image` and `label`, and for boxes also "
        "`xmin,ymin,xmax,ymax`; or with `image` and a column of 0 and 1 for each class",
    )


def _with_box(columns: Columns) -> Columns | None:
    at = columns.at
    if "width" not in at:
        columns = replace(columns, size=("image width", "image height"))
    if at.keys() >= set(_CORNERS):
        return replace(columns, box=_CORNERS)
    if packed := next((role for role in _PACKED if role in at), None):
        return replace(
            columns, box=(packed,), box_form="corners" if packed == _PACKED[0] else "corner and size"
        )
    for x, y, form in _ORIGINS:
        for sides in (("box width", "box height"), ("width", "height")):
            if at.keys() >= {x, y, *sides}:
                return replace(
                    columns, box=(x, y, *sides), box_form=form, size=("image width", "image height")
                )
    return None


def _numbers_besides(
    path: Path, header: Header, at: dict[str, int], values: list[list[str]]
) -> tuple[int, ...]:
    """Four columns of numbers in a row, in a table without a known box. Refused if they are like one."""
    used = {at.get(role) for role in ("image", "label", "split", "group")}
    others = [one for one, column in enumerate(values) if column and one not in used]
    for one in others:
        if all(len(cell) > 2000 or _NUMBERS.fullmatch(cell) for cell in values[one]) and not re.search(
            r"\d:\d|\d-\d|\d/\d", values[one][0]
        ):
            message = f"{quoted(header.titles[one])} holds lists of numbers: call it `bbox`, or remove it"
            raise BadLabel(path, message, header.line)
    numeric = {one for one in others if all(map(is_number, values[one]))}
    runs = [run for one in sorted(numeric) if numeric >= set(run := tuple(range(one, one + 4)))]
    for run in runs:
        first, second, third, fourth = (values[one] for one in run)
        axes = sum(bool(re.search(r"^[xy]|[xy]\d?$", _plain(header.titles[one]))) for one in run)
        is_box = _are_corners(first, second, third, fourth) or _are_corners(first, third, second, fourth)
        if (
            is_box
            or axes == 4
            or (axes == 2 and re.search(r"^w.*,h", ",".join(_plain(header.titles[one]) for one in run[2:])))
        ):
            listed = ", ".join(quoted(header.titles[one]) for one in run)
            raise BadLabel(
                path,
                f"{listed} look like a box, but are not known by these names: {_NAME_THE_BOX}",
                header.line,
            )
    return tuple(sorted({one for run in runs for one in run}))


def _are_corners(*columns: list[str], slips: float = 0) -> bool:
    """Whether these columns hold numbers that rise as left, top, right and bottom do."""
    rows = list(zip(*columns, strict=False))
    numbers = [[float(cell.replace(",", ".")) for cell in row] for row in rows if all(map(is_number, row))]
    rising = sum(left < right and top < bottom for left, top, right, bottom in numbers)
    return rising >= max(1, (1 - slips) * len(rows))


def _flag_columns(header: Header, values: list[list[str]]) -> tuple[int, ...]:
    """The columns of the classes: several, whose first rows hold mostly 0 and 1. Others are notes."""
    roles = _roles(header.titles)
    if "label" in roles or len(roles.keys() & _BOX_ONLY) > 2:
        return ()
    taken = roles["image"] + roles.get("split", [])
    flags = tuple(
        at
        for at, (title, column) in enumerate(zip(header.titles, values, strict=True))
        if title
        and at not in taken
        and _plain(title) not in _NOT_CLASSES
        and not _plain(title).endswith("tid")
        if 2 * sum(is_flag(cell.removeprefix("-")) for cell in column) >= len(column)
    )
    return flags if len(flags) > 1 and any(values[at] for at in flags) else ()


def _plain(title: str) -> str:
    """A unit in brackets, as in `xmin (px)`, is no part of the name."""
    return re.sub(r"\([^()]*\)|[\W_]", "", title.lower())


def _roles(titles: list[str]) -> dict[str, list[int]]:
    """For each role, the columns with its best spelling."""
    unused = dict(enumerate(map(_plain, titles)))
    if {"x0", "y0"} <= (plain := set(unused.values())) and "x2" not in plain:
        unused = {at: _FROM_ZERO.get(title, title) for at, title in unused.items()}
    roles = {}
    for role, groups in _SPELLINGS.items():
        for group in map(str.split, groups):
            if positions := [at for at, title in unused.items() if title in group]:
                roles[role] = positions
                unused = {at: title for at, title in unused.items() if at not in positions}
                break
    return roles
