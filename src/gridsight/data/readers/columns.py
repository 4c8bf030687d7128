"""The header of a table: where it is, and what each column holds."""

from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

from gridsight.data import names
from gridsight.data.listing import is_image
from gridsight.data.problems import BadLabel
from gridsight.data.readers.cells import Header, first_columns, plain, possible_headers
from gridsight.data.readers.text import is_flag, is_number
from gridsight.data.readers.unknown_columns import NAME_THE_BOX, are_corners, doubtful_columns

type BoxForm = Literal["corners", "corner and size", "centre and size"]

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
_NOT_CLASSES = {"fold", "kfold", "sex", "gender", "age", "index", "unnamed0", "isvalid", "id", "patientid"}
_RSNA = {"patientid", "x", "y", "target"}
"""The pneumonia challenge calls each image after its patient."""
_OPEN_IMAGES = {"imageid", "labelname"}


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
        return plain(self.header.titles[self.at["label"]]) in _PLURALS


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
    is_open_images = set(map(plain, titles)) >= _OPEN_IMAGES
    if columns := _with_box(Columns(header, at)):
        numbers = (cell.replace(",", ".") for role in columns.box for cell in values[at[role]])
        return replace(
            columns, relative=is_open_images and all(not is_number(n) or abs(float(n)) < 2 for n in numbers)
        )
    if at.keys() & _BOX_ONLY:
        raise BadLabel(path, f"a box needs four columns: {NAME_THE_BOX}", header.line)
    if is_open_images and "confidence" in map(plain, titles):
        raise BadLabel(
            path, "has Open Images' labels of whole images, which are not read: use its file of boxes"
        )
    used, images = {at.get(role) for role in ("image", "label", "split", "group")}, values[at["image"]]
    others = {one: column for one, column in enumerate(values) if column and one not in used}
    return Columns(
        header, at, unread=doubtful_columns(path, header, others, repeats=len(set(images)) < len(images))
    )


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
            if headless := _headless(path, header):
                return headless
            break
    raise BadLabel(
        path,
        "has no header that is understood: add one with `image` and `label`, and for boxes also "
        "`xmin,ymin,xmax,ymax`; or with `image` and a column of 0 and 1 for each class",
    )


def _headless(path: Path, first_row: Header) -> Header | None:
    """For rows of an image and a label, or keras-retinanet's. A line with as many cells may be a header."""
    width = len(first_row.titles)
    before = takewhile(lambda other: other.line < first_row.line, possible_headers(path))
    if any(sum(map(bool, other.titles)) >= min(width, 6) for other in before):
        return None
    if width == 2:
        return Header(first_row.delimiter, first_row.line - 1, ["image", "label"])
    header = Header(first_row.delimiter, first_row.line - 1, ["image", *_CORNERS, "label"])
    is_retinanet = width >= 6 and not any(first_row.titles[6:])
    return header if is_retinanet and are_corners(*first_columns(path, header)[1:5], slips=0.1) else None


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


def _flag_columns(header: Header, values: list[list[str]]) -> tuple[int, ...]:
    """The columns of the classes: several, whose first rows hold mostly 0 and 1. Others are notes."""
    roles = _roles(header.titles)
    if "label" in roles or len(roles.keys() & _BOX_ONLY) > 2:
        return ()
    taken = roles["image"] + roles.get("split", [])
    flags = tuple(
        at
        for at, (title, column) in enumerate(zip(header.titles, values, strict=True))
        if title and at not in taken and plain(title) not in _NOT_CLASSES
        if 2 * sum(is_flag(cell.removeprefix("-")) for cell in column) >= len(column)
    )
    return flags if len(flags) > 1 and any(values[at] for at in flags) else ()


def _roles(titles: list[str]) -> dict[str, list[int]]:
    """For each role, the columns with its best spelling."""
    unused = dict(enumerate(map(plain, titles)))
    if {"x0", "y0"} <= (known := set(unused.values())) and "x2" not in known:
        unused = {at: _FROM_ZERO.get(title, title) for at, title in unused.items()}
    if known >= _RSNA:
        unused = {at: title.replace("patientid", "id") for at, title in unused.items()}
    roles = {}
    for role, groups in _SPELLINGS.items():
        for group in map(str.split, groups):
            if positions := [at for at, title in unused.items() if title in group]:
                roles[role] = positions
                unused = {at: title for at, title in unused.items() if at not in positions}
                break
    return roles
