"""The card, task and untrained graph that follow from the data, the recipe and the starting weights."""

import numpy as np

from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card, Category, Provenance
from gridsight.core.errors import GridsightError
from gridsight.core.model_names import small_network
from gridsight.core.resize import Square
from gridsight.data import Split, TrainingData
from gridsight.networks import build_for
from gridsight.training.classification.initialising import initialise
from gridsight.training.classification.task import ClassificationTask
from gridsight.training.detection.sizing import choose_resize
from gridsight.training.detection.task import DetectionTask
from gridsight.training.feeding.colours import Colours
from gridsight.training.feeding.tinting import Tints
from gridsight.training.recipes.settings import ClassifierRecipe, Recipe
from gridsight.training.starting.choosing import Start
from gridsight.training.starting.transfer import carry_over
from gridsight.training.task import Task

_UNCALIBRATED_THRESHOLD = 0.5


def make_card(data: TrainingData, start: Start, recipe: Recipe, seed: int) -> Card:
    dataset, split = data.dataset, _learned_from(data, recipe)
    classes = tuple(Category(name) for name in dataset.classes)
    normalisation = (
        start.card.normalisation if start.card else Colours(split).normalisation(recipe.normalisation)
    )
    provenance = Provenance(start.weights_name, dataset.name, seed, data.share)
    compression = start.card.compression if start.card else None
    if isinstance(recipe, ClassifierRecipe):
        if len(classes) < 2 and not data.multi_label:
            raise GridsightError(f"{dataset.source}: has one class, and a classifier needs at least two")
        if start.card and recipe.compression not in (None, compression):
            raise GridsightError("settings: another compression fits no trained weights; add --weights none")
        return Card(
            architecture=start.architecture,
            compression=recipe.compression or compression,
            classes=classes,
            multi_label=data.multi_label,
            thresholds=(_UNCALIBRATED_THRESHOLD,) * len(classes) * data.multi_label,
            resize=_square(start, recipe),
            normalisation=normalisation,
            provenance=provenance,
        )
    return Card(
        architecture=start.architecture,
        compression=compression,
        detector=recipe.detector,
        classes=classes,
        resize=choose_resize(split, recipe),
        normalisation=normalisation,
        tile=int(np.median(split.sizes.min(axis=1))),
        thresholds=(_UNCALIBRATED_THRESHOLD,) * len(classes),
        provenance=provenance,
    )


def make_task(data: TrainingData, card: Card, recipe: Recipe, seed: int) -> Task:
    split = _learned_from(data, recipe)
    tints = Tints(recipe.augmentation, Colours(split), seed)
    if isinstance(recipe, ClassifierRecipe):
        return ClassificationTask(card, split, recipe, tints, seed)
    return DetectionTask(card, split, recipe, tints, seed)


def make_graph(card: Card, weights: Graph | None, recipe: Recipe) -> Graph:
    if isinstance(recipe, ClassifierRecipe):
        network = build_for(card, dropout=recipe.dropout)
        initialise(network, recipe, card.normalisation)
    else:
        network = build_for(card)
    if weights:
        carry_over(weights, network, card)
    return Graph(network, card)


def _learned_from(data: TrainingData, recipe: Recipe) -> Split:
    return data.train_and_val() if recipe.learn_from_val else data.train


def _square(start: Start, recipe: ClassifierRecipe) -> Square:
    """The starting weights' own crop, or the architecture's usual one, scaled to the recipe's size."""
    if start.card and isinstance(start.card.resize, Square):
        usual = start.card.resize
    else:
        usual = Square(32, 32) if small_network(start.architecture) else Square(224, 256)
    size, augmentation = recipe.size or usual.size, recipe.augmentation
    short_side = min(size * usual.short_side // usual.size, 8192)
    fit = recipe.fit or usual.fit
    if augmentation.crop == "shift" or fit != "crop":  # These show whole images, with no margin to cut off.
        short_side = size
    if augmentation.crop == "scale" and (short_side := min(augmentation.scales)) < size:
        raise GridsightError(f"settings: augmentation.scales must not be under the crop's {size} pixels")
    return Square(size, short_side, usual.interpolation, fit)
