"""The files that describe a YOLO dataset: `data.yaml`, Darknet's `.data`, and lists of class names."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridsight.data import names
from gridsight.data.limits import MAX_NESTING, MAX_SMALL_FILE_BYTES, MAX_YAML_ALIASES, MAX_YAML_BYTES
from gridsight.data.problems import BadLabel, quoted
from gridsight.data.readers import text

CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
TRAIN_AND_VAL = "trainval"
_NOTHING = ("", "~", "null", "None")


@dataclass(frozen=True)
class Config:
    path: Path
    classes: list[str]
    splits: dict[str, list[str]]
    """Each split's folders and lists of images, as written. Empty if the file only names the classes."""
    bases: list[Path]
    """The folders that those may be relative to."""
    task: str = ""
    """`pose` if keypoints follow each box, `segment` if rows are polygons; empty if it is not stated."""


def read_config(path: Path) -> Config:
    if path.suffix.lower() in (".yaml", ".yml"):
        settings = _yaml(path)
    elif path.suffix.lower() == ".data":
        pairs = (line.partition("=") for _, line in text.entries(path, MAX_SMALL_FILE_BYTES))
        settings = {key.strip().lower(): value.strip() for key, _, value in pairs}
    else:
        return Config(path, class_list(path), {}, [path.parent])
    stated_base = settings.get("path")
    bases = [path.parent / stated_base.replace("\\", "/")] if isinstance(stated_base, str) else []
    bases.append(path.parent)
    count = settings.get("nc", settings.get("classes"))
    classes = _classes(path, settings["names"], bases) if "names" in settings else _unnamed(path, count)
    if isinstance(count, str) and count != str(len(classes)):
        raise BadLabel(path, f"gives the number of classes as {quoted(count)}, but names {len(classes)}")
    task = "pose" if "kpt_shape" in settings else "segment" * (settings.get("task") in ("segment", "obb"))
    return Config(path, classes, _splits(path, settings), bases, task)


def places(written: str, bases: list[Path]) -> list[Path]:
    """Where a written path may point, likeliest first.

    Exports are moved, so leading folders go stale: Roboflow writes `../train/images` for `train/images`.
    The folder that names the split is never dropped, or `val` could end up as all the images.
    """
    parts = names.path_parts(written)
    inside = [part for part in parts if part != ".."][-MAX_NESTING:]
    keep = max((at for at, part in enumerate(inside) if names.split_called(part)), default=len(inside) - 1)
    tails = ["/".join(inside[at:]) for at in range(keep + 1)]
    other_spelling = {"val": "valid", "valid": "val"}
    respelled = ["/".join(other_spelling.get(part, part) for part in tail.split("/")) for tail in tails]
    as_written = written.strip().replace("\\", "/")
    options = (base / way for way in (*tails[:1], as_written, *tails[1:], *respelled) for base in bases)
    return list(dict.fromkeys(Path(os.path.normpath(option)) for option in options))


def resolve(path: Path, written: str, bases: list[Path]) -> Path:
    """The first of `places` that exists. `path` is the file to blame."""
    tried = places(written, bases)
    if found := next(filter(os.path.exists, tried), None):
        return found
    raise BadLabel(path, f"{quoted(written)} was not found; tried {', '.join(map(str, tried))}")


def _yaml(path: Path) -> dict[str, Any]:
    import yaml

    with text.opened(path, MAX_YAML_BYTES) as file:
        source = file.read()

    class Loader(yaml.BaseLoader):
        """Leaves every scalar a string, so that classes called `no` or `010` keep their names."""

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            mapping, seen = super().construct_mapping(node, deep), set()
            for key, _ in node.value:
                if key.value in seen:
                    raise BadLabel(path, f"has the key {quoted(key.value)} twice", key.start_mark.line + 1)
                seen.add(key.value)
            return mapping

    depth = aliases = 0
    try:
        for event in yaml.parse(source, Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MAX_NESTING:
                raise BadLabel(path, f"is nested deeper than the limit of {MAX_NESTING}")
            if aliases > MAX_YAML_ALIASES:
                raise BadLabel(path, f"has more than the limit of {MAX_YAML_ALIASES} aliases")
        settings = yaml.load(source, Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        reason = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise BadLabel(path, f"is not valid YAML ({reason})", mark.line + 1 if mark else 0) from error
    return {key.lower(): value for key, value in settings.items()} if isinstance(settings, dict) else {}


def _classes(path: Path, stated: Any, bases: list[Path]) -> list[str]:
    if isinstance(stated, str):
        return class_list(resolve(path, stated, bases))
    if isinstance(stated, dict):
        if stated.keys() != {str(at) for at in range(len(stated))}:
            raise BadLabel(path, f"the keys of `names` must be the numbers from 0 to {len(stated) - 1}")
        stated = [stated[str(at)] for at in range(len(stated))]
    return _strings(path, "names", stated)


def _unnamed(path: Path, count: Any) -> list[str]:
    """The classes of a `classes.txt` beside the config, or else their numbers."""
    if (listed := path.with_name("classes.txt")).is_file():
        return class_list(listed)
    if not (isinstance(count, str) and re.fullmatch("[1-9][0-9]{0,4}", count)):
        raise BadLabel(path, "has no `names`: add a list of the classes")
    return list(map(str, range(int(count))))


def class_list(path: Path) -> list[str]:
    classes = [line.strip() for line in text.lines(path, MAX_SMALL_FILE_BYTES)]
    while classes and not classes[-1]:
        classes.pop()
    if "" in classes:
        message = "a blank line makes the numbers of the classes after it ambiguous: remove or fill it"
        raise BadLabel(path, message, classes.index("") + 1)
    return classes


def list_called(name: str) -> str | None:
    """The split that a key or a list's file is for. `trainval` is kept apart, since it overlaps `val`."""
    return TRAIN_AND_VAL if name.lower() == TRAIN_AND_VAL else names.split_called(name)


def _splits(path: Path, settings: dict[str, Any]) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for key, value in settings.items():
        # In Darknet's files `eval` names a metric.
        if key != "eval" and (split := list_called(key)) and value not in (*_NOTHING, []):
            splits.setdefault(split, []).extend(
                _strings(path, key, [value] if isinstance(value, str) else value)
            )
    return splits


def _strings(path: Path, key: str, values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise BadLabel(path, f"`{key}` must be a list of plain values")
    return values
