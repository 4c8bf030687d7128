"""The recipe for one run: a built-in one, fitted to the data, with the user's file and settings on top."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from gridsight.core.architecture import DETECTOR_PREFIX, MOST_REGIONS
from gridsight.core.card import Card
from gridsight.core.errors import GridsightError, suggestion
from gridsight.data import TrainingData
from gridsight.training.recipes import RECIPES, DetectorRecipe, Recipe

_SHALLOW = ("resnet18", "resnet34")


def choose_recipe(
    source: str | Path, changes: Mapping[str, object], data: TrainingData, start: Card | None
) -> Recipe:
    """A named recipe, or a TOML file's changes to `fast`; then `changes`, whose keys are dotted paths.

    `start` is the card of the starting weights, if there are any. The user's settings have the last word.
    """
    from_file = str(source).lower().endswith(".toml")
    name = "fast" if from_file else str(source)
    if name not in RECIPES:
        raise GridsightError(f"{name}: no such recipe; give a .toml file or one of: {', '.join(RECIPES)}")
    recipe = _fitted(RECIPES[name][data.dataset.task], data, start)
    if from_file:
        recipe = _changed(recipe, _read_toml(Path(source)), str(source))
    return _changed(recipe, changes, "settings")


def _fitted(recipe: Recipe, data: TrainingData, start: Card | None) -> Recipe:
    if start is None:
        optimiser = replace(recipe.optimiser, backbone_share=1)
        recipe = replace(
            recipe, frozen_stages=0, frozen_norm=False, optimiser=optimiser, epochs=5 * recipe.epochs
        )
    if isinstance(recipe, DetectorRecipe):
        detector = start.detector if start and start.detector else recipe.detector
        if start and start.architecture.removeprefix(DETECTOR_PREFIX) not in _SHALLOW:
            # The updates of more layers add up to a larger change in the maps.
            optimiser = replace(recipe.optimiser, backbone_share=recipe.optimiser.backbone_share / 2)
            recipe = replace(recipe, optimiser=optimiser)
        most_objects = int(np.diff(data.train.offsets).max())
        detector = replace(
            detector,
            proposals=max(detector.proposals, min(4 * most_objects, MOST_REGIONS)),
            detections=max(detector.detections, min(2 * most_objects, MOST_REGIONS)),
        )
        recipe = replace(recipe, detector=detector)
    return recipe


def _changed(recipe: Recipe, changes: Mapping[str, object], origin: str) -> Recipe:
    tree = msgspec.to_builtins(recipe)
    known = _dotted(tree)
    for key, value in _dotted(changes).items():
        if key not in known:
            raise GridsightError(
                f"{origin}: '{key}' is no setting of this task's recipe.{suggestion(key, known)}"
            )
        *parents, leaf = key.split(".")
        table = tree
        for parent in parents:
            table = table[parent]
        table[leaf] = value
    try:
        return msgspec.convert(tree, type(recipe))
    except msgspec.ValidationError as error:
        raise GridsightError(f"{origin}: {str(error).replace('$.', '')}") from error


def _dotted(tree: Mapping[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in _dotted(value).items()})
        else:
            flat[key] = value
    return flat


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise GridsightError(f"{path}: cannot be read as a recipe ({error})") from error
