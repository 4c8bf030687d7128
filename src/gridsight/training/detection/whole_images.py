"""What the paper's training step sees: whole images, each at one of a few scales."""

import math

import numpy as np
from numpy.random import Generator

from gridsight.core.resize import WholeImage
from gridsight.data import Split
from gridsight.training.detection.scenes import Scene
from gridsight.training.feeding import order
from gridsight.training.feeding.cutting import cut, mirror_at_random
from gridsight.training.feeding.order import Part
from gridsight.training.feeding.store import ImageStore
from gridsight.training.recipes.settings import DetectorRecipe


class WholeScenes:
    def __init__(self, split: Split, resize: WholeImage, recipe: DetectorRecipe) -> None:
        self.steps_per_epoch = math.ceil(len(split) / recipe.batch_size)
        self._split, self._batch_size, self._flips = split, recipe.batch_size, recipe.augmentation.flip
        self._resizes = [resize.at(scale) for scale in recipe.augmentation.scales] or [resize]
        self._images = ImageStore(max(one.short_side for one in self._resizes))

    def draw(self, seed: int, step: int, part: Part) -> list[Scene]:
        chosen = order.draw(len(self._split), self._batch_size, seed, step, part)
        return [self._scene(index, random) for index, random in chosen]

    def _scene(self, index: int, random: Generator) -> Scene:
        sample = self._split[index]
        decoded = self._images[sample.path]
        shown = self._resizes[random.integers(len(self._resizes))].input_size(decoded.size)
        image = cut(decoded, (0, 0, *decoded.size), shown)
        boxes = sample.boxes * np.divide(shown * 2, decoded.size * 2)
        if self._flips:
            image = mirror_at_random(image, random, boxes)
        return Scene(np.asarray(image), boxes.astype(np.float32), sample.labels, sample.ignored)
