"""What people call their splits and folders."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

SPLITS: tuple[str, ...] = ("train", "val", "test", "all")
IMAGE_FOLDERS = ("images", "JPEGImages", "imgs", "img", "image")
LABEL_FOLDERS = ("labels", "annotations", "annots", "label", "annotation", "xml", "xmls")

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "valset", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def tidy(name: str) -> str:
    """A name without its invisible differences: padding, no-break spaces, accents stored apart."""
    return unicodedata.normalize("NFC", name.strip().replace("\N{NO-BREAK SPACE}", " "))


def folded(name: str) -> str:
    """The form in which two spellings of a file's name compare equal."""
    return tidy(name).casefold()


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


def split_among(parts: Sequence[str]) -> str:
    """The split that the parts of a path name, a plain name before a mention; else `all`."""
    found = (name_of(part) for name_of in (split_called, split_mentioned) for part in parts)
    return next(filter(None, found), "all")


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
