"""The recipe for one run: a built-in one, with the user's file and settings on top."""

import dataclasses
import math
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from gridsight.core.card import TaskName
from gridsight.core.errors import GridsightError, suggestion
from gridsight.training.recipes import papers
from gridsight.training.recipes.fast import fast
from gridsight.training.recipes.settings import ClassifierRecipe, DetectorRecipe, Recipe
from gridsight.training.recipes.situation import Situation

RECIPES: dict[str, Callable[[Situation], Recipe]] = {
    "fast": fast,
    "paper": papers.paper,
    "paper-cifar": lambda _: papers.CIFAR,
    "paper-cifar-unaugmented": lambda _: papers.CIFAR_UNAUGMENTED,
    "paper-svhn": lambda _: papers.SVHN,
    "paper-coco": lambda _: papers.COCO,
    "tutorial": lambda _: papers.TUTORIAL,
}


FREE_ON_RESUMING = ("pass_size", "compile")
"""Running out of memory, or moving to a machine with no compiler, must not be the end of a run."""


class Wishes(NamedTuple):
    """A built-in recipe's name, and changes to it by where they were written, weakest first."""

    base: str
    changes: list[tuple[str, Mapping[str, object]]]

    def flattened(self) -> dict[str, Any]:
        return {key: value for _, changes in self.changes for key, value in _dotted(changes).items()}


def read_wishes(source: str, settings: Mapping[str, object]) -> Wishes:
    """`source` is a recipe's name or a TOML file. The keys of `settings` are dotted paths."""
    base, changes = source, [("settings", settings)]
    if source.lower().endswith(".toml"):
        written = _read_toml(Path(source))
        base = str(written.pop("base", "fast"))
        changes.insert(0, (source, written))
    if base not in RECIPES:
        raise GridsightError(f"{base}: no such recipe; give a .toml file or one of: {', '.join(RECIPES)}")
    return Wishes(base, changes)


def choose_recipe(wishes: Wishes, situation: Situation) -> Recipe:
    return _apply(wishes, dataclasses.replace(situation, asked=_apply(wishes, situation)))


def resumed_recipe(stored: Mapping[str, Any], task: TaskName, wishes: Wishes) -> Recipe:
    """A stopped run's own recipe, with the changes that resuming allows."""
    allowed = {key: value for key, value in wishes.flattened().items() if key in FREE_ON_RESUMING}
    kind = DetectorRecipe if task == "detection" else ClassifierRecipe
    return _checked({**stored, **allowed}, kind, "the stopped run's recipe")


def _dotted(tree: Mapping[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in _dotted(value).items()})
        else:
            flat[key] = value
    return flat


def _apply(wishes: Wishes, situation: Situation) -> Recipe:
    recipe, task = RECIPES[wishes.base](situation), situation.data.dataset.task
    if isinstance(recipe, DetectorRecipe) != (task == "detection"):
        raise GridsightError(f"{wishes.base}: is not a recipe for {task}, which the data is labelled for")
    if situation.start is None:
        recipe = replace(recipe, frozen_stages=0, frozen_norm="none")
    for origin, changes in wishes.changes:
        recipe = _changed(recipe, changes, origin)
    return recipe


def _changed(recipe: Recipe, changes: Mapping[str, object], origin: str) -> Recipe:
    tree = msgspec.to_builtins(recipe)
    known = _dotted(tree)
    for key, value in _dotted(changes).items():
        if key not in known:
            raise GridsightError(
                f"{origin}: '{key}' is no setting of this task's recipe.{suggestion(key, known)}"
            )
        if isinstance(value, float) and not math.isfinite(value):
            raise GridsightError(f"{origin}: '{key}' must be finite")
        *parents, leaf = key.split(".")
        table = tree
        for parent in parents:
            table = table[parent]
        table[leaf] = value
    return _checked(tree, type(recipe), origin)


def _checked(tree: Mapping[str, Any], kind: type[Recipe], origin: str) -> Recipe:
    try:
        return msgspec.convert(tree, kind)
    except msgspec.ValidationError as error:
        raise GridsightError(f"{origin}: {str(error).replace('$.', '')}") from error


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise GridsightError(f"{path}: cannot be read as a recipe ({error})") from error
