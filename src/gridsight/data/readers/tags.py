"""From label cells to classes. Whether a cell is one name or a list shows only in the whole column."""

import re
from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from gridsight.data import names
from gridsight.data.dataset import Dataset, Split, offsets_of
from gridsight.data.problems import Kind, Problem, quoted

BLANK = "\0"
"""Stands for an empty cell, until it is known whether that is an empty list or a label not yet given."""

_MOST_SLIPS = 0.02
_FEW_ROWS = 4
_LIST = re.compile(r"""\[(.*)\]|[({](\s*['"].*)[)}]""", re.DOTALL)
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_STRUCTURE = re.compile(r"""[\[(]\s*[\[{(]|\{.*['"]\s*:""", re.DOTALL)


def split_lists(dataset: Dataset, *, plural: bool) -> Dataset:
    """`dataset.classes` are whole cells, one for each image. `plural` is for a title such as `tags`."""
    cells = dataset.classes
    counts = sum(
        (np.bincount(split.labels, minlength=len(cells)) for split in dataset.splits.values()),
        np.zeros(len(cells), int),
    )
    problems: list[Problem] = []

    def report(kind: Kind, cell: str, message: str) -> None:
        problems.append(_at_first(dataset, cell, kind, f"{quoted(cell)} {message}"))

    lists = {cell: _listed(cell) for cell in cells}
    if cell := next(
        (cell for cell in cells if _STRUCTURE.match(cell) or _is_vector(cell, lists[cell])), None
    ):
        report(
            Kind.MALFORMED, cell, "is data, not a class: write class names, joined by | if there are several"
        )
    if all(len(found) < 2 for found in lists.values()):
        lists = _split_at_words(lists, plural, report)
    several = [cell for cell in cells if len(lists[cell]) > 1]
    rows, rows_with_several = (
        int(counts.sum()),
        sum(int(counts[cells.index(cell)]) for cell in several[:1000]),
    )
    is_rare = (
        rows_with_several <= max(1, rows * _MOST_SLIPS)
        and (rows > _FEW_ROWS or not plural)
        and len(several) < 1000
    )
    if several and is_rare and all(";" in cell for cell in several):
        advice = "correct it, or join classes with | if images may have several"
        report(Kind.MALFORMED, several[0], f"has several classes, where nearly every row has one: {advice}")
    elif several and is_rare and rows > _FEW_ROWS:
        report(Kind.CLASS_NAME, several[0], "has several classes, which makes the whole dataset multi-label")
    if several:
        lists = {
            cell: [name for name in found if not names.means_nothing_found(name)]
            for cell, found in lists.items()
        }
    if all(lists[cell] == [cell] for cell in cells):
        return replace(dataset, problems=(*dataset.problems, *problems))

    classes = tuple(sorted({name for found in lists.values() for name in found}))
    position = {name: at for at, name in enumerate(classes)}
    labels = [sorted({position[name] for name in lists[cell]}) for cell in cells]
    blank = cells.index(BLANK) if BLANK in cells and (not several or is_rare) else -1
    splits = {}
    for name, split in dataset.splits.items():
        for at in np.flatnonzero(split.labels == blank).tolist():
            message = f"{quoted(split.paths[at].name)} has no label, and is left out"
            problems.append(Problem(Kind.UNLABELLED, split.origins[at], message, int(split.lines[at]), name))
        if len(kept := split.subset(np.flatnonzero(split.labels != blank))):
            splits[name] = _expanded(kept, labels)
    return replace(dataset, classes=classes, splits=splits, problems=(*dataset.problems, *problems))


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


def _split_at_words(
    lists: dict[str, list[str]], plural: bool, report: Callable[[Kind, str, str], None]
) -> dict[str, list[str]]:
    """Commas and spaces are common within names, so they separate only what is plainly a combination."""
    whole = {name for found in lists.values() for name in found}
    for separator, called in ((",", "commas"), (" ", "spaces")):
        parts = {
            cell: [part.strip() for name in found for part in name.split(separator) if part.strip()]
            for cell, found in lists.items()
        }
        joined = [cell for cell, found in parts.items() if len(found) > 1]
        combined = [
            cell
            for cell in joined
            if all(
                part in whole or (part.isdigit() and cell.replace(separator, "").replace(" ", "").isdigit())
                for part in parts[cell]
            )
        ]
        recombined = len(whole) > len({part for found in parts.values() for part in found})
        if len(combined) == len(joined) > 1 or (plural and joined and (combined or recombined)):
            message = (
                f"is read as several classes, as is every cell with {called}: if it is one, write _ for them"
            )
            report(Kind.CLASS_NAME, (combined or joined)[0], message)
            return parts
        if combined:
            report(
                Kind.CLASS_NAME,
                combined[0],
                "is read as one class, though it combines others: if it is several, join them with |",
            )
    return lists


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
