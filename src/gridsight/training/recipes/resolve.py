"""The recipe for one run: a built-in one, with the user's file and settings on top."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from gridsight.core.card import Card, TaskName
from gridsight.core.errors import GridsightError, suggestion
from gridsight.training.arguments import FREE_ON_RESUMING, Overrides, flatten
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes import classifier, classifier_fast, detector, papers
from gridsight.training.recipes.schema import Context, Recipe

_DEFAULTS: dict[TaskName, Recipe] = {"classification": classifier.CLASSIFIER, "detection": detector.DETECTOR}
_FAST = {"classification": classifier_fast.fast, "detection": detector.fast}
_USUAL_SPELLINGS = {
    **dict.fromkeys(("lr", "lr0", "base_lr", "max_lr", "learning_rate"), "optimiser.rate"),
    **dict.fromkeys(("opt", "optim", "optimizer", "optimiser"), "optimiser.name"),
    **dict.fromkeys(("sched", "scheduler", "lr_scheduler", "schedule"), "schedule.shape"),
    **dict.fromkeys(("batch", "bs"), "batch_size"),
    **dict.fromkeys(("imgsz", "img_size", "image_size", "input_size", "resolution"), "size"),
    **dict.fromkeys(("fliplr", "hflip", "horizontal_flip", "mirror"), "augmentation.flip"),
    **dict.fromkeys(("color", "color_jitter", "colour_jitter"), "augmentation.colour"),
    **dict.fromkeys(("clip_grad", "grad_clip", "max_norm"), "optimiser.clip"),
    **dict.fromkeys(("accumulate", "grad_accum_steps", "micro_batch_size"), "pass_size"),
    **dict.fromkeys(("ema", "model_ema", "swa"), "averaged_share"),
    **dict.fromkeys(("warmup_epochs", "warmup_steps", "warmup_ratio"), "schedule.warmup"),
    "freeze": "frozen_stages",
    "wd": "optimiser.weight_decay",
    "backbone_lr": "optimiser.backbone_share",
}
"""What ultralytics, timm and PyTorch call our keys."""


def check_overrides(overrides: Overrides, task: TaskName) -> None:
    """Refuse unknown keys and bad values, so that a built-in recipe can rely on what it is told."""
    tree = msgspec.to_builtins(_DEFAULTS[task])
    known = flatten(tree)
    for key, value in overrides.values.items():
        origin = overrides.origins[key]
        if key not in known:
            raise GridsightError(
                f"{origin}: '{key}' is no setting of this task's recipe.{_suggestion(key, known)}"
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
    changes = overrides.values
    if overrides.base == "fast" and "batch_size" in changes:  # The papers state their rates.
        rate = recipe.optimiser.rate * math.sqrt(changes["batch_size"] / recipe.batch_size)
        changes = {"optimiser.rate": rate, **changes}
    recipe = _changed(msgspec.to_builtins(recipe), changes, type(recipe), "settings")
    backbone = pretrained.graph.network.backbone if pretrained.graph else None
    for key, need in recipe.inactive_settings(backbone, context.data).items():
        if key in overrides.values:
            raise GridsightError(f"{overrides.origins[key]}: '{key}' would have no effect; it needs {need}")
    return recipe


def resumed_recipe(stored: Mapping[str, Any], card: Card, overrides: Overrides) -> Recipe:
    """A stopped run's own recipe, with the changes that resuming allows."""
    allowed = {key: value for key, value in overrides.values.items() if key in FREE_ON_RESUMING}
    return _changed(dict(stored), allowed, type(_DEFAULTS[card.task]), "the stopped run's recipe")


def _suggestion(key: str, known: Mapping[str, Any]) -> str:
    leaf = key.rpartition(".")[2].lower().replace("-", "_")
    meant = _USUAL_SPELLINGS.get(leaf) or next((one for one in known if one.endswith(f".{leaf}")), key)
    return suggestion(meant, known) or " docs/training.md lists the settings."


def _changed[AnyRecipe: Recipe](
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
