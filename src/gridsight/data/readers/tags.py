"""From label cells to classes. Whether a cell is one name or a list shows only in the whole column."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse

import msgspec
import numpy as np

from gridsight.data import names
from gridsight.data.dataset import Dataset, Split, offsets_of
from gridsight.data.problems import Kind, Problem, quoted

BLANK = "\0"
"""Stands for an empty cell, until it is known whether that is an empty list or a label not yet given."""

type _Lists = dict[str, list[str]]
"""The names in each distinct cell."""
type _Report = Callable[[Kind, str, str], None]

_MOST_SLIPS = 0.02
_FEW_ROWS = 4
_MOST_WORDS = 50
_MISSING_VALUES = ("NA", "N/A", "#N/A", "NaN", "nan", "<NA>", "NULL", "null")
"""What R, Excel, pandas and databases write for an empty cell."""
_LIST = re.compile(r"""\[(.*)\]|[({](\s*['"].*)[)}]""", re.DOTALL)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_STRUCTURE = re.compile(r"""[\[(]\s*[\[{(]|\{.*['"]\s*:""", re.DOTALL)


def split_lists(dataset: Dataset, *, plural: bool) -> Dataset:
    """`dataset.classes` are whole cells, one for each image. `plural` is for a title such as `tags`."""
    problems: list[Problem] = []

    def report(kind: Kind, cell: str, message: str) -> None:
        problems.append(_at_first(dataset, cell, kind, f"{quoted(cell)} {message}"))

    lists = {cell: _listed(cell) for cell in dataset.classes}
    if data := [cell for cell, found in lists.items() if _STRUCTURE.match(cell) or _is_vector(cell, found)]:
        report(Kind.MALFORMED, data[0], "is data, not a class: write class names, joined by | if several")
    for cell in filter(lists.__contains__, _MISSING_VALUES):
        report(Kind.CLASS_NAME, cell, "is read as a class: if it means no label, empty those cells")
    if all(len(found) < 2 for found in lists.values()):
        lists = _split_at_words(lists, plural, report)
    blanks_are_empty = _are_lists_common(dataset, lists, plural, report)
    if any(len(found) > 1 for found in lists.values()):
        lists = {cell: list(filterfalse(names.means_nothing_found, found)) for cell, found in lists.items()}
    dataset = replace(dataset, problems=(*dataset.problems, *problems))
    if BLANK in lists and not blanks_are_empty:
        dataset = _without_blanks(dataset)
    if all(found == [cell] for cell, found in lists.items()):
        return dataset
    classes = tuple(sorted({name for found in lists.values() for name in found}))
    position = {name: at for at, name in enumerate(classes)}
    labels = [sorted({position[name] for name in found}) for found in lists.values()]
    splits = {name: _expanded(split, labels) for name, split in dataset.splits.items()}
    return replace(dataset, classes=classes, splits=splits)


def _are_lists_common(dataset: Dataset, lists: _Lists, plural: bool, report: _Report) -> bool:
    """A rare list may be a slip, or a note after a semicolon."""
    if not (several := [cell for cell, found in lists.items() if len(found) > 1]):
        return False
    lengths = np.array(list(map(len, lists.values())))
    is_list = np.concatenate([lengths[split.labels] > 1 for split in dataset.splits.values()])
    if is_list.sum() > max(1, len(is_list) * _MOST_SLIPS) or (plural and len(is_list) < 3):
        return True
    is_small = len(is_list) <= _FEW_ROWS
    has_known_parts = all(name in lists for name in lists[several[0]])
    if all(";" in cell for cell in several) and not (plural and is_small and has_known_parts):
        advice = "correct it, or join classes with | if images may have several"
        report(Kind.MALFORMED, several[0], f"has several classes, where nearly every row has one: {advice}")
    elif not is_small:
        report(Kind.CLASS_NAME, several[0], "has several classes, which makes the whole dataset multi-label")
    return plural and is_small


def _without_blanks(dataset: Dataset) -> Dataset:
    blank, splits, problems = dataset.classes.index(BLANK), {}, []
    for name, split in dataset.splits.items():
        for at in np.flatnonzero(split.labels == blank).tolist():
            message = f"{quoted(split.paths[at].name)} has no label, and is left out"
            problems.append(Problem(Kind.UNLABELLED, split.origins[at], message, int(split.lines[at]), name))
        if len(kept := split.subset(np.flatnonzero(split.labels != blank))):
            splits[name] = kept
    return replace(dataset, splits=splits, problems=(*dataset.problems, *problems))


def refuse_a_row_per_label(dataset: Dataset) -> Dataset:
    """A few images listed under two classes are slips, which `check` names."""
    problems = []
    for name, split in dataset.splits.items():
        firsts = split.paths.firsts()
        again = np.flatnonzero(split.labels != split.labels[firsts])
        if len(again) > max(2, len(split) * _MOST_SLIPS):
            advice = "join its classes in one cell with |, or keep one"
            message = f"{len(again):,} rows give an image a second class: {advice}"
            problems.append(Problem(Kind.MALFORMED, split.origins[again[0]], message, split=name))
    return replace(dataset, problems=(*dataset.problems, *problems))


def _listed(cell: str) -> list[str]:
    """The names in a list as Python, NumPy or JSON print it, or between bars or semicolons."""
    if not (match := _LIST.fullmatch(cell)):
        items = re.split("[|;]", cell.replace(BLANK, ""))
    elif strings := _QUOTED.findall(inside := match[1] or match[2] or ""):
        items = [single or _unescaped(double) for single, double in strings]
    else:
        items = re.split("[,|;]" if re.search(r"[^\d\s]", inside) else r"\s", inside)
    return [name for item in items if (name := names.tidy(item))]


def _unescaped(item: str) -> str:
    try:
        return msgspec.json.decode(f'"{item}"', type=str)
    except msgspec.DecodeError:
        return item


def _is_vector(cell: str, items: list[str]) -> bool:
    """A list such as [0, 1, 0] has a flag for each class, and no names."""
    return cell.startswith("[") and len(items) > len(set(items)) and set(items) <= {"0", "1", "0.0", "1.0"}


def _split_at_words(lists: _Lists, plural: bool, report: _Report) -> _Lists:
    """Commas and spaces are common within names, so they separate only what is plainly a combination."""
    whole = {name for found in lists.values() for name in found}
    for separator, called in ((",", "commas"), (" ", "spaces")):
        parts = {
            cell: list(filter(None, map(str.strip, "".join(found).split(separator))))
            for cell, found in lists.items()
        }
        joined = [cell for cell, found in parts.items() if len(found) > 1]
        combined = [
            cell for cell in joined if whole.issuperset(parts[cell]) or "".join(parts[cell]).isdigit()
        ]
        has_fewer_words = len({part for found in parts.values() for part in found}) < len(whole)
        # `ace of clubs` and `two of hearts` share words too, but only tags can be left out of a cell.
        extending = _extending(parts)
        are_tags = has_fewer_words and joined and (extending or separator == ",")
        if len(combined) == len(joined) > 1 or (plural and (combined or are_tags)):
            message = f"is read as several classes, as is every cell with {called}: if it is one, use _"
            report(Kind.CLASS_NAME, (combined or joined)[0], message)
            return parts
        signs = sum(map(bool, (plural, has_fewer_words, extending)))
        if doubtful := combined or (signs > 1 and (extending or joined)):
            message = "is read as one class, though it may be a list: if it is several, join them with |"
            report(Kind.CLASS_NAME, doubtful[0], message)
    return lists


def _extending(parts: _Lists) -> list[str]:
    """The cells that are another cell and one word more."""
    cells = {frozenset(words): cell for cell, words in parts.items() if 0 < len(words) <= _MOST_WORDS}
    return [cell for words, cell in cells.items() if any(words - {word} in cells for word in words)]


def _expanded(split: Split, labels: list[list[int]]) -> Split:
    """With a row for each of the `labels` of each image's cell."""
    counts = np.array(list(map(len, labels)), np.int64)
    flat = np.array([label for some in labels for label in some], np.int64)
    offsets = offsets_of(counts[split.labels])
    rows = np.repeat(np.arange(len(split)), counts[split.labels])
    within = np.arange(len(rows)) - offsets[rows]
    return replace(
        split.with_rows(rows, offsets), labels=flat[offsets_of(counts)[split.labels[rows]] + within]
    )


def _at_first(dataset: Dataset, cell: str, kind: Kind, message: str) -> Problem:
    label = dataset.classes.index(cell)
    split = next(split for split in dataset.splits.values() if label in split.labels)
    at = int(np.argmax(split.labels == label))
    return Problem(kind, split.origins[at], message, int(split.lines[at]))
