"""Augmentation that both tasks share.

The host crops and mirrors, because images come in every size. Colour changes are linear in RGB, so the
device makes them with one product per batch.
"""

from contextlib import closing
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from gridsight.core.card import Normalisation
from gridsight.core.images import Decoded, decode
from gridsight.core.pixels import IntensityRange
from gridsight.core.threads import map_ahead
from gridsight.data import Split
from gridsight.training.recipes.schema import Augmentation, NormalisationRule
from gridsight.training.sampling import MicroBatch

_NO_BOXES = np.zeros((0, 4))
_LUMA = np.array([[0.299], [0.587], [0.114]])
_ENOUGH_PIXELS = 52_000_000
"""All of CIFAR's, or some hundreds of photos."""
_SHORT_SIDE = 256
_LEAST_DEVIATION = 1 / 255


def log_uniform(random: Generator, bounds: tuple[float, float]) -> float:
    low, high = np.log(bounds)
    return float(np.exp(low + (high - low) * random.random()))


def resized_crop(
    decoded: Decoded, window: tuple[float, float, float, float], size: tuple[int, int]
) -> Image.Image:
    """The part of an image within `window`, in the original's pixels, resized to `size`."""
    image, original = decoded
    held = image.size * 2
    x1, y1, x2, y2 = np.clip(np.multiply(window, held) / (original * 2), 0, held).tolist()
    return image.resize(size, Image.Resampling.BILINEAR, (x1, y1, x2, y2))


def random_flip(
    image: Image.Image, random: Generator, boxes: NDArray[np.floating] = _NO_BOXES
) -> Image.Image:
    """Half of the time. The image's (N, 4) `boxes` are changed in place."""
    if random.random() >= 0.5:
        return image
    boxes[:, [0, 2]] = image.width - boxes[:, [2, 0]]
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


class DatasetStatistics:
    """Of the training images' RGB values from 0 to 1, measured when first asked for."""

    def __init__(self, split: Split, intensity_range: IntensityRange | None = None) -> None:
        self._split, self._intensity_range = split, intensity_range

    def normalisation(self, rule: NormalisationRule) -> Normalisation:
        if rule == "imagenet":
            return Normalisation()
        if rule == "unit":
            return Normalisation((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
        mean, covariance = self._moments
        # With the mean alone removed, values keep their range of 255.
        deviations = np.sqrt(covariance.diagonal().clip(0)) * (rule == "standardise")
        return Normalisation(tuple(mean.tolist()), tuple(deviations.clip(_LEAST_DEVIATION).tolist()))

    def lighting_axes(self) -> NDArray[np.float64]:
        """(3, 3) the principal components as columns, each times its eigenvalue."""
        values, vectors = np.linalg.eigh(self._moments[1])
        return vectors * values

    @cached_property
    def _moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The (3,) mean and the (3, 3) covariance."""
        total = np.zeros((4, 4))
        order = np.random.default_rng(0).permutation(len(self._split))
        with closing(map_ahead(self._products, order.tolist())) as each:
            for products in each:
                total += products
                if total[3, 3] >= _ENOUGH_PIXELS:
                    break
        mean = total[3, :3] / total[3, 3]
        return mean / 255, (total[:3, :3] / total[3, 3] - np.outer(mean, mean)) / 255**2

    def _products(self, index: int) -> NDArray[np.float64]:
        """(4, 4) sums over an image's pixels of (R, G, B, 1) times itself."""
        image = decode(
            self._split.paths[index], short_side=_SHORT_SIDE, intensity_range=self._intensity_range
        ).image
        stride = max(1, min(image.size) // _SHORT_SIDE)
        rows = np.asarray(image.convert("RGBA"))[::stride, ::stride].reshape(-1, 4).astype(np.float64)
        rows[:, 3] = 1
        return rows.T @ rows


class ColourJitter:
    def __init__(self, settings: Augmentation, statistics: DatasetStatistics, seed: int) -> None:
        self._jitter, self._seed = settings.colour, seed
        self._lighting = 255 * settings.lighting * statistics.lighting_axes() if settings.lighting else None

    def draw(self, step: int, micro_batch: MicroBatch, images: int) -> Tensor:
        """(images, 4, 3) a matrix over an offset for each, the same however the batch is divided."""
        jitter, lighting = np.random.default_rng((self._seed, step)).spawn(2)
        shape, ours = (images * micro_batch.of, 3), slice(micro_batch.number, None, micro_batch.of)
        factors = 1 + self._jitter * jitter.uniform(-1, 1, shape)[ours]
        brightness, contrast, saturation = factors.T[..., None, None]
        matrices = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
        offsets = 128 * brightness * (1 - contrast) * np.ones(3)
        if self._lighting is not None:
            offsets += lighting.normal(size=shape)[ours, None] @ self._lighting.T
        return torch.from_numpy(np.concatenate((matrices, offsets), axis=1, dtype=np.float32))


def apply_jitter(pixels: Tensor, jitter: Tensor) -> Tensor:
    """(N, H, W, 3) uint8 pixels, and what `ColourJitter` drew for them, to floats from 0 to 255."""
    rows = torch.baddbmm(jitter[:, 3:], pixels.flatten(1, 2).float(), jitter[:, :3])
    return rows.clamp_(0, 255).view(pixels.shape)
