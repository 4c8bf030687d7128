"""The tasks that the Trainer can be given, and the card and the network that each starts from."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card, Category, Provenance, TaskName
from gridsight.data import Split, TrainingData
from gridsight.data.background import is_background
from gridsight.networks import build_for
from gridsight.training.augment import DatasetStatistics
from gridsight.training.pretrained import Pretrained, transfer_weights
from gridsight.training.recipes.classifier import ClassifierRecipe
from gridsight.training.recipes.detector import DetectorRecipe
from gridsight.training.recipes.schema import Recipe
from gridsight.training.tasks import classification, detection
from gridsight.training.tasks.base import Task
from gridsight.training.tasks.classification_trunk import CachedTrunkTask
from gridsight.training.tasks.distillation import DistillationTask

TASKS: dict[TaskName, type[classification.ClassificationTask | detection.DetectionTask]] = {
    "classification": classification.ClassificationTask,
    "detection": detection.DetectionTask,
}


def make_card(data: TrainingData, pretrained: Pretrained, recipe: Recipe, seed: int) -> Card:
    split, start = _learned_from(data, recipe), pretrained.card
    intensity_range, seen = data.intensity_range(), data.seen(with_val=recipe.learn_from_val)
    statistics = DatasetStatistics(split, intensity_range)
    fields: dict[str, Any] = {
        "architecture": pretrained.architecture,
        "classes": tuple(map(Category, data.dataset.classes)),
        "normalisation": start.normalisation if start else statistics.normalisation(recipe.normalisation),
        "provenance": Provenance(pretrained.name, data.dataset.name, seed, data.share, seen=seen),
    }
    if isinstance(recipe, ClassifierRecipe):
        fields |= classification.card_fields(data, pretrained, recipe)
    else:
        assert isinstance(recipe, DetectorRecipe)
        labelled = split.subset(np.flatnonzero(~is_background(split)))
        fields |= detection.card_fields(labelled, len(data.dataset.classes), pretrained, recipe)
    return Card(resize=replace(fields.pop("resize"), intensity_range=intensity_range), **fields)


def make_task(data: TrainingData, card: Card, recipe: Recipe, seed: int) -> Task:
    if isinstance(recipe, ClassifierRecipe):
        kind = CachedTrunkTask if recipe.cached_views else classification.ClassificationTask
        return (DistillationTask if recipe.teacher else kind)(card, _learned_from(data, recipe), recipe, seed)
    assert isinstance(recipe, DetectorRecipe)
    return detection.DetectionTask(card, _learned_from(data, recipe), recipe, seed)


def make_graph(card: Card, weights: Graph | None, recipe: Recipe) -> Graph:
    """A new network for `card`, with as much of `weights` as still means the same in it."""
    network = (
        classification.new_network(card, recipe) if isinstance(recipe, ClassifierRecipe) else build_for(card)
    )
    if weights:
        transfer_weights(weights, network, card)
    return Graph(network, card)


def _learned_from(data: TrainingData, recipe: Recipe) -> Split:
    return data.train_and_val() if recipe.learn_from_val else data.train
