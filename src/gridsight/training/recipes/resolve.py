"""The recipe for one run: a built-in one, with the user's file and settings on top."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from gridsight.core.card import Card, TaskName
from gridsight.core.errors import GridsightError, suggestion
from gridsight.training.arguments import FREE_ON_RESUMING, Overrides, flatten
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes import classifier, detector, papers
from gridsight.training.recipes.schema import Context, Recipe

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)

_DEFAULTS: dict[TaskName, Recipe] = {"classification": classifier.CLASSIFIER, "detection": detector.DETECTOR}
_FAST = {"classification": classifier.fast, "detection": detector.fast}


def check_overrides(overrides: Overrides, task: TaskName) -> None:
    """Refuse unknown keys and bad values, so that a built-in recipe can rely on what it is told."""
    tree = msgspec.to_builtins(_DEFAULTS[task])
    known = flatten(tree)
    for key, value in overrides.values.items():
        origin = overrides.origins[key]
        if key not in known:
            raise GridsightError(
                f"{origin}: '{key}' is no setting of this task's recipe.{suggestion(key, known)}"
            )
        if isinstance(value, float) and not math.isfinite(value):
            raise GridsightError(f"{origin}: '{key}' must be finite")
        table, leaf = _DEFAULTS[task], key
        while "." in leaf:
            parent, leaf = leaf.split(".", 1)
            table = getattr(table, parent)
        (kind,) = (field.type for field in msgspec.structs.fields(table) if field.name == leaf)
        try:
            msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise GridsightError(f"{origin}: {str(error).partition(' - at ')[0]} - at `{key}`") from error


def resolve_recipe(context: Context, pretrained: Pretrained) -> Recipe:
    overrides, task = context.overrides, context.data.dataset.task
    if overrides.base == "fast":
        recipe = _FAST[task](context, pretrained)
    else:
        recipe = papers.VARIANTS.get(overrides.base) or papers.paper(context, pretrained)
    if type(recipe) is not type(_DEFAULTS[task]):
        raise GridsightError(f"{overrides.base}: is not a recipe for {task}, which the data is labelled for")
    if pretrained.graph is None:
        recipe = replace(recipe, frozen_stages=0, frozen_norm="none")
    return _changed(msgspec.to_builtins(recipe), overrides.values, type(recipe), "settings")


def resumed_recipe(stored: Mapping[str, Any], card: Card, overrides: Overrides) -> Recipe:
    """A stopped run's own recipe, with the changes that resuming allows."""
    allowed = {key: value for key, value in overrides.values.items() if key in FREE_ON_RESUMING}
    return _changed(dict(stored), allowed, type(_DEFAULTS[card.task]), "the stopped run's recipe")


def _changed(
    tree: dict[str, Any], changes: Mapping[str, Any], kind: type[AnyRecipe], origin: str
) -> AnyRecipe:
    for key, value in changes.items():
        *parents, leaf = key.split(".")
        table = tree
        for parent in parents:
            table = table[parent]
        table[leaf] = value
    try:
        return msgspec.convert(tree, kind)
    except msgspec.ValidationError as error:
        raise GridsightError(f"{origin}: {str(error).replace('$.', '')}") from error
