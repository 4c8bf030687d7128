"""The card and the task that follow from the data, the recipe and the starting weights."""

import numpy as np

from gridsight.core.card import Card, Category, Normalisation, Provenance
from gridsight.core.errors import GridsightError
from gridsight.core.names import small_densenet
from gridsight.core.resizing import CentreCrop
from gridsight.data import TrainingData
from gridsight.training.classification import ClassificationTask
from gridsight.training.detection.sizing import choose_resize
from gridsight.training.detection.task import DetectionTask
from gridsight.training.recipes import ClassifierRecipe, Recipe
from gridsight.training.start import Start
from gridsight.training.task import Task

_UNCALIBRATED_THRESHOLD = 0.5


def make_task(data: TrainingData, start: Start, recipe: Recipe, seed: int) -> Task:
    dataset = data.dataset
    classes = tuple(Category(name) for name in dataset.classes)
    normalisation = start.card.normalisation if start.card else Normalisation()
    provenance = Provenance(weights=start.weights_name, dataset=dataset.source.resolve().name, seed=seed)
    if isinstance(recipe, ClassifierRecipe):
        if len(classes) < 2:
            raise GridsightError(f"{dataset.source}: has one class, and a classifier needs at least two")
        if recipe.batch_size < 2 and not recipe.frozen_norm:
            raise GridsightError("settings: batch norm cannot be trained with a batch_size of 1")
        card = Card(
            architecture=start.architecture,
            classes=classes,
            resize=_centre_crop(start, recipe.size),
            normalisation=normalisation,
            provenance=provenance,
        )
        return ClassificationTask(card, data.train, recipe, seed)
    card = Card(
        architecture=start.architecture,
        detector=recipe.detector,
        classes=classes,
        resize=choose_resize(data.train, recipe.size),
        normalisation=normalisation,
        tile=int(np.median(data.train.sizes.min(axis=1))),
        thresholds=(_UNCALIBRATED_THRESHOLD,) * len(classes),
        provenance=provenance,
    )
    return DetectionTask(card, data.train, recipe, seed)


def _centre_crop(start: Start, size: int | None) -> CentreCrop:
    """The starting weights' own crop, or the architecture's usual one, scaled to `size`."""
    if start.card and isinstance(start.card.resize, CentreCrop):
        usual = start.card.resize
    else:
        usual = CentreCrop(32, 32) if small_densenet(start.architecture) else CentreCrop(224, 256)
    size = size or usual.size
    return CentreCrop(size, size * usual.short_side // usual.size, usual.interpolation)
