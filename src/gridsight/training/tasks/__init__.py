"""The tasks that the Trainer can be given, and the card and the network that each starts from."""

from typing import Any

from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card, Category, Provenance, TaskName
from gridsight.data import Split, TrainingData
from gridsight.networks import build_for
from gridsight.training.augment import DatasetStatistics
from gridsight.training.pretrained import Pretrained, transfer_weights
from gridsight.training.recipes.classifier import ClassifierRecipe
from gridsight.training.recipes.detector import DetectorRecipe
from gridsight.training.recipes.schema import Recipe
from gridsight.training.tasks import classification, detection
from gridsight.training.tasks.base import Task

TASKS: dict[TaskName, type[classification.ClassificationTask | detection.DetectionTask]] = {
    "classification": classification.ClassificationTask,
    "detection": detection.DetectionTask,
}


def make_card(data: TrainingData, pretrained: Pretrained, recipe: Recipe, seed: int) -> Card:
    split, start = _learned_from(data, recipe), pretrained.card
    common: dict[str, Any] = {
        "architecture": pretrained.architecture,
        "classes": tuple(map(Category, data.dataset.classes)),
        "normalisation": (
            start.normalisation if start else DatasetStatistics(split).normalisation(recipe.normalisation)
        ),
        "provenance": Provenance(pretrained.name, data.dataset.name, seed, data.share),
    }
    if isinstance(recipe, ClassifierRecipe):
        return Card(**common, **classification.card_fields(data, pretrained, recipe))
    assert isinstance(recipe, DetectorRecipe)
    return Card(**common, **detection.card_fields(split, len(data.dataset.classes), pretrained, recipe))


def make_task(data: TrainingData, card: Card, recipe: Recipe, seed: int) -> Task:
    if isinstance(recipe, ClassifierRecipe):
        return classification.ClassificationTask(card, _learned_from(data, recipe), recipe, seed)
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
