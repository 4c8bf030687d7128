"""What a detector's step sees: crops around objects or, as in the paper, whole images.

Most of a photo is background. Crops from many photos teach far more per pixel than one whole photo does.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from gridsight.core.arrays import Flags, Floats, Indices, Pixels
from gridsight.core.geometry import areas
from gridsight.core.resize import PADDING_GREY, WholeImage
from gridsight.data import Split
from gridsight.data.background import is_background
from gridsight.networks.rfcn.targets import Objects
from gridsight.training import sampling
from gridsight.training.augment import log_uniform, random_flip, resized_crop
from gridsight.training.recipes.detector import DetectorRecipe
from gridsight.training.sampling import ImageCache, MicroBatch

_SQUARES = np.array([(192, 192), (256, 256), (384, 384), (544, 544), (768, 768)])
"""Widths and heights in input pixels, by area. A step's crops all have the first that holds their objects."""
_FILLED_SHAPES = np.array(
    [
        *((192, 192), (256, 256), (384, 256), (256, 384), (320, 320), (448, 320), (320, 448)),
        *((448, 448), (576, 416), (416, 576), (768, 576), (576, 768), (768, 768)),
    ]
)
"""The same with `fill`, which needs shapes that photos can cover."""
_ZOOM_BANDS = 4
"""With `fill`, the zooms are cut into these, so that an object shown smaller gets a smaller crop."""
_ANYWHERE_SHARE = 0.1
"""Of crops, those placed without regard to objects, which is how background and empty images are seen."""
_BACKGROUND_SHARE = 0.15
"""Crops of `--background` images that are learned from, for each other crop."""
CANDIDATES = 3
"""Each of those is the hardest of this many."""
_LEAST_VISIBLE = 0.3
"""An object with less of its area in the crop is ignored: neither a target nor background."""
_ROOM = 1.15
"""How much larger than its object a crop is, at least."""


class Scene(NamedTuple):
    """What the network is shown of one image, and the objects in it."""

    image: int
    """Its position in the split."""
    pixels: Pixels
    boxes: Floats
    labels: Indices
    ignored: Flags


def stack_scenes(scenes: Sequence[Scene]) -> tuple[Tensor, Objects]:
    """(N, H, W, 3) pixels, with smaller scenes padded below and to the right, and their objects."""
    pixels = np.full(
        (len(scenes), *np.max([scene.pixels.shape for scene in scenes], axis=0)), PADDING_GREY, np.uint8
    )
    slots = (len(scenes), max(1, *(len(scene.labels) for scene in scenes)))
    corners, labels = np.zeros((*slots, 4), np.float32), np.zeros(slots, np.int64)
    wanted, ignored = np.zeros(slots, bool), np.zeros(slots, bool)
    for row, scene in enumerate(scenes):
        height, width, _ = scene.pixels.shape
        pixels[row, :height, :width] = scene.pixels
        used = row, slice(len(scene.labels))
        corners[used], labels[used] = scene.boxes, scene.labels
        wanted[used], ignored[used] = ~scene.ignored, scene.ignored
    return torch.from_numpy(pixels), Objects(*map(torch.from_numpy, (corners, labels, wanted, ignored)))


class Cropper:
    def __init__(self, split: Split, resize: WholeImage, recipe: DetectorRecipe) -> None:
        self._shapes = _FILLED_SHAPES if recipe.augmentation.fill else _SQUARES
        self.pixels_per_step = recipe.batch_size * int(self._shapes[0].prod())
        self._split, self._resize, self._augmentation = split, resize, recipe.augmentation
        self._images = ImageCache(resize, resize.short_side * max(self._augmentation.zoom))
        self._owners, self._background = split.owners(), np.flatnonzero(is_background(split))
        # Square roots: sparse images and rare classes are favoured, but not until they are memorised.
        weights = ~split.ignored / np.sqrt(np.diff(split.offsets)[self._owners])
        weights /= np.sqrt(np.bincount(split.labels, weights).clip(1e-9))[split.labels]
        scales = np.array([resize.scale(size) for size in split.sizes.tolist()])
        # An epoch shows as many pixels as the split has, so that it costs what one over whole images would.
        self.steps_per_epoch = math.ceil((split.sizes.prod(axis=1) * scales**2).sum() / self.pixels_per_step)
        extents = _ROOM * (split.boxes[:, 2:] - split.boxes[:, :2])
        self._bands, zooms, steps = np.array(self._augmentation.zoom), np.ones(1), np.ones(1)
        if self._augmentation.fill:
            extents = np.minimum(extents, split.sizes[self._owners])
            self._bands = np.geomspace(*self._augmentation.zoom, _ZOOM_BANDS + 1)
            zooms = np.sqrt(self._bands[:-1] * self._bands[1:])
            steps = np.sqrt(self._shapes.prod(axis=1))  # A step holds fewer large crops, so those get more.
        extents = extents * scales[self._owners, None]
        # A view is a box in a band of zooms. Views are numbered band by band.
        fitting = np.concatenate([_first_holding(self._shapes, extents * zoom) for zoom in zooms])
        self._views = [np.flatnonzero(fitting == shape) for shape in range(len(self._shapes))]
        self._view_weights = [weights[views % len(weights)].cumsum() for views in self._views]
        self._shape_weights = np.cumsum(steps * [each[-1:].sum() for each in self._view_weights])

    def draw(self, seed: int, step: int, micro_batch: MicroBatch) -> list[Scene]:
        """Every micro-batch of a step has crops of the same size, so that no device waits for another."""
        choice, places = self._layout(seed, step, micro_batch)
        shape, crops = self._shapes[choice], []
        for place in places:
            random = np.random.default_rng((seed, 1 + place, step))
            view = self._views[choice][_weighted_choice(self._view_weights[choice], random)]
            band, box = divmod(int(view), len(self._owners))
            zoom = log_uniform(random, tuple(self._bands[band : band + 2]))
            if random.random() < _ANYWHERE_SHARE:
                index, focus = int(random.integers(len(self._split))), None
            else:
                index, focus = int(self._owners[box]), self._split.boxes[box]
            crops.append(self._crop(index, focus, shape, zoom, random))
        return crops

    def draw_background(self, seed: int, step: int, micro_batch: MicroBatch) -> list[Scene]:
        """Crops of background images to go with `draw`'s: `CANDIDATES` for each one to learn from."""
        choice, places = self._layout(seed, step, micro_batch)
        crops = []
        for place in places if len(self._background) else ():
            random = np.random.default_rng((seed, 1 + place, step, 1))
            if random.random() < _BACKGROUND_SHARE:
                for index in random.choice(self._background, CANDIDATES).tolist():
                    zoom = log_uniform(random, self._augmentation.zoom)
                    crops.append(self._crop(index, None, self._shapes[choice], zoom, random))
        return crops

    def _layout(self, seed: int, step: int, micro_batch: MicroBatch) -> tuple[int, range]:
        """Which of the shapes a step has, and the micro-batch's places among its crops."""
        choice = _weighted_choice(self._shape_weights, np.random.default_rng((seed, 0, step)))
        count = max(micro_batch.of, round(self.pixels_per_step / self._shapes[choice].prod()))
        return choice, micro_batch.places(count)

    def _crop(
        self, index: int, focus: Floats | None, shape: Indices, zoom: float, random: Generator
    ) -> Scene:
        """A part of an image that holds the box `focus`, padded where the image is smaller than `shape`."""
        sample = self._split[index]
        decoded = self._images[sample.path]
        size, usual = np.array(decoded.size), self._resize.scale(decoded.size)
        scale = usual * zoom
        if self._augmentation.fill:  # Padding costs as much as a picture, so the zoom rises within its range.
            scale = min(max(scale, (shape / size).max()), usual * self._bands[-1])
        shown = np.clip((size * scale).round(), 1, shape).astype(int)
        extent = np.minimum(shown / scale, size)
        if focus is None:
            start = random.random(2) * (size - extent)
        else:
            # Anywhere that holds the whole object or, for one larger than the crop, lies within it.
            start = focus[:2] + random.random(2) * (focus[2:] - extent - focus[:2])
            start = start.clip(0, size - extent)
        (x1, y1), (x2, y2) = start, start + extent
        image = resized_crop(decoded, (x1, y1, x2, y2), tuple(shown))

        whole = (sample.boxes - np.tile(start, 2)) * np.tile(shown / extent, 2)
        if self._augmentation.flip:
            image = random_flip(image, random, whole)
        boxes = whole.clip(0, np.tile(shown, 2))
        visible = areas(boxes) / areas(whole)
        present = visible > 0
        ignored = sample.ignored | ((visible < _LEAST_VISIBLE) & (areas(boxes) < shown.prod() / 2))

        left, top = random.integers(shape - shown + 1).tolist()
        canvas = Image.new("RGB", tuple(shape.tolist()), (PADDING_GREY,) * 3)
        canvas.paste(image, (left, top))
        boxes = (boxes + np.array((left, top) * 2)).astype(np.float32)
        return Scene(index, np.asarray(canvas), boxes[present], sample.labels[present], ignored[present])


def _first_holding(shapes: Indices, extents: NDArray[np.float64]) -> Indices:
    """For each of (N, 2) widths and heights. The last shape takes what no other holds."""
    holds = np.all(extents[:, None] <= shapes, axis=2)
    return np.where(holds.any(axis=1), holds.argmax(axis=1), len(shapes) - 1)


def _weighted_choice(cumulative_weights: NDArray[np.float64], random: Generator) -> int:
    return int(cumulative_weights.searchsorted(random.random() * cumulative_weights[-1], "right"))


class WholeScenes:
    def __init__(self, split: Split, resize: WholeImage, recipe: DetectorRecipe) -> None:
        self.steps_per_epoch = math.ceil(len(split) / recipe.batch_size)
        self._split, self._batch_size, self._flips = split, recipe.batch_size, recipe.augmentation.flip
        self._resizes = [resize.at(scale) for scale in recipe.augmentation.scales] or [resize]
        self.pixels_per_step = recipe.batch_size * max(
            one.short_side * one.long_side for one in self._resizes
        )
        self._images = ImageCache(resize, max(one.short_side for one in self._resizes))

    def draw(self, seed: int, step: int, micro_batch: MicroBatch) -> list[Scene]:
        chosen = sampling.draw(len(self._split), self._batch_size, seed, step, micro_batch)
        return [self._scene(index, random) for index, random in chosen]

    def _scene(self, index: int, random: Generator) -> Scene:
        sample = self._split[index]
        decoded = self._images[sample.path]
        shown = self._resizes[random.integers(len(self._resizes))].input_size(decoded.size)
        image = resized_crop(decoded, (0, 0, *decoded.size), shown)
        boxes = sample.boxes * np.divide(shown * 2, decoded.size * 2)
        if self._flips:
            image = random_flip(image, random, boxes)
        return Scene(index, np.asarray(image), boxes.astype(np.float32), sample.labels, sample.ignored)
