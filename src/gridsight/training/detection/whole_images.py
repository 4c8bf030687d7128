"""What the paper's training step sees: whole images, each at one of a few scales."""

import math

import numpy as np
from numpy.random import Generator

from gridsight.core.resizing import WholeImage
from gridsight.data import Split
from gridsight.training import order
from gridsight.training.augmentation import ImageStore, Varier, cut
from gridsight.training.detection.targets import Scene
from gridsight.training.recipes.settings import DetectorRecipe
from gridsight.training.task import Part


class WholeScenes:
    def __init__(self, split: Split, resize: WholeImage, recipe: DetectorRecipe, vary: Varier) -> None:
        self.steps_per_epoch = math.ceil(len(split) / recipe.batch_size)
        self._split, self._batch_size, self._vary = split, recipe.batch_size, vary
        self._resizes = [resize.at(scale) for scale in recipe.augmentation.scales] or [resize]
        self._images = ImageStore(max(one.short_side for one in self._resizes))

    def draw(self, seed: int, step: int, part: Part) -> list[Scene]:
        chosen = order.draw(len(self._split), self._batch_size, seed, step, part)
        return [self._scene(index, random) for index, random in chosen]

    def _scene(self, index: int, random: Generator) -> Scene:
        sample = self._split[index]
        decoded = self._images[sample.path]
        shown = self._resizes[random.integers(len(self._resizes))].input_size(decoded.size)
        image, mirrored = self._vary(cut(decoded, (0, 0, *decoded.size), shown), random)
        boxes = sample.boxes * np.divide(shown * 2, decoded.size * 2)
        if mirrored:
            boxes[:, [0, 2]] = shown[0] - boxes[:, [2, 0]]
        return Scene(np.asarray(image), boxes.astype(np.float32), sample.labels, sample.ignored)
