"""What people call their splits and folders."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePath
from urllib.parse import unquote

SPLITS: tuple[str, ...] = ("train", "val", "test", "all")
IMAGE_FOLDERS = ("images", "JPEGImages", "imgs", "img", "image", "image_2")
LABEL_FOLDERS = (
    "labels",
    "annotations",
    "annots",
    "label",
    "annotation",
    "xml",
    "xmls",
    "ann",
    "label_2",
    "labelTxt",
)

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "valset", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_MAYBE_SPLIT = re.compile("train|val|dev|test", re.IGNORECASE)
_FILLER = re.compile(
    "images?|imgs?|photos|pics|frames|data(set)?|set|split|list|files|part|batch|fold|input|obj|seg|meta(data)?"
    "|label(s|l?ed)?|ann(o|ots?|otations?)?|gt|ground|truth|groundtruth|b?box(es)?|classes|instances|captions"
    "|person|keypoints|export|project|coco|voc|yolo|via|region|createml|oidv?|csv|json|xml|txt"
    "|final|new|clean(ed)?|full|small|mini|public|private|v|x"
)
_CLASS_LISTS = ("classes.txt", "_classes.txt", "labels.txt", "names.txt", "synsets.txt", "class_names.txt")
_NOTE = re.compile(
    r"(readme|licen[cs]es?|copying|copyright|credits|attributions?|citation|authors|changelog|requirements)(\.|$)"
    r"|(notes?|todo|instructions|.*guidelines?|checksums?|(md5|sha\d+)(sums?)?)(\.|$)|.*submission",
    re.IGNORECASE,
)


def tidy(name: str) -> str:
    """A name without its invisible differences: padding, no-break spaces, accents stored apart."""
    return unicodedata.normalize("NFC", name.strip().replace("\N{NO-BREAK SPACE}", " "))


def folded(name: str) -> str:
    """The form in which two spellings of a file's name compare equal."""
    return tidy(unquote(name)).casefold()


def named_like(name: str, usual: Sequence[str]) -> bool:
    return name.lower() in map(str.lower, usual)


def split_called(name: str) -> str | None:
    """The split that a name is wholly about: `Valid` and `train2017`, but not `test_tube`."""
    return _SPLIT_WORDS.get(name.strip().lower().rstrip("0123456789_- "))


def split_mentioned(name: str) -> str | None:
    """The split that some word of a name is about: `instances_val2017`, `obj_train_data`."""
    found = {_SPLIT_WORDS.get(word.lower()) for word in _WORD.findall(name)} - {None}
    if {"train", "test"} <= found:
        return None
    return next((split for split in ("train", "test", "val") if split in found), None)


def splits_among(siblings: Iterable[str]) -> dict[str, str]:
    """The split of each of a folder's names that has one.

    A word inside a name counts only if the other words are filler, as in `obj_train_data`, or if it is what
    tells the name from a sibling's, as in `cars_train` beside `cars_test`, or if it ends the name
    beside a plain `train`, as in `night_test`. So `test_tube` has no split.
    """
    found = {}
    twins: dict[tuple[str, ...], dict[str, str]] = {}
    for name in siblings:
        if _MAYBE_SPLIT.search(name) and (split := split_called(name) or split_mentioned(name)):
            if split_called(name) or not (rest := _telling_words(name)):
                found[name] = split
            else:
                twins.setdefault(rest, {})[name] = split
    lacking = {"val", "test"} - set(found.values()) if "train" in found.values() else set()
    for alike in twins.values():
        are_twins = len(set(alike.values())) > 1
        found |= {
            name: split
            for name, split in alike.items()
            if are_twins or split_called(_WORD.findall(name)[-1]) in lacking
        }
    return found


def without_split_words(path: Path) -> tuple[str, ...]:
    """What the paths of one dataset's splits have in common."""
    return tuple(
        _WORD.sub(lambda word: word[0] * (word[0].lower() not in _SPLIT_WORDS), part) for part in path.parts
    )


def could_be_class(name: str) -> bool:
    return not named_like(name, (*IMAGE_FOLDERS, "data"))


def means_nothing_found(name: str) -> bool:
    return re.sub(r"[\W_]", "", name.lower()) in ("nofinding", "nofindings", "noobject", "noobjects")


def is_class_list(name: str) -> bool:
    return name.lower() in _CLASS_LISTS or name.endswith((".names", ".labels"))


def is_note(name: str) -> bool:
    """Whether a file is for people to read, as `README.txt` is and `license_plates.csv` is not."""
    return bool(_NOTE.match(name))


def label_folder(folder: Path) -> Path | None:
    """The folder called `labels` or the like that is, or holds, this one."""
    return next((top for top in (folder, *folder.parents) if named_like(top.name, LABEL_FOLDERS)), None)


def common_folder(one: PurePath, other: PurePath) -> Path:
    """Unlike `os.path.commonpath`, it gives an empty path for different drives."""
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(one.parts, other.parts, strict=False))
    return Path(*(part for part, _ in shared))


def _telling_words(name: str) -> tuple[str, ...]:
    words = (word.lower() for word in _WORD.findall(name))
    return tuple(word for word in words if word not in _SPLIT_WORDS and not _FILLER.fullmatch(word))


def path_parts(written: str) -> list[str]:
    """The parts of a path as written on any system."""
    return [part for part in written.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def renamed(folder: Path, old: Sequence[str], new: Sequence[str]) -> Iterator[Path]:
    """Where `folder`'s counterpart may be: `labels/train` for `images/train`."""
    parts = folder.parts
    for at in reversed(range(len(parts))):
        if named_like(parts[at], old):
            for name in new:
                for spelling in dict.fromkeys((name, name.capitalize())):
                    yield Path(*parts[:at], spelling, *parts[at + 1 :])
            return
