"""Random changes of colour. All are linear in RGB, so the device makes them with one product per batch."""

import numpy as np
import torch
from torch import Tensor

from gridsight.training.feeding.colours import Colours
from gridsight.training.feeding.order import Part
from gridsight.training.recipes.settings import Augmentation

_LUMA = np.array([[0.299], [0.587], [0.114]])


class Tints:
    def __init__(self, settings: Augmentation, colours: Colours, seed: int) -> None:
        self._jitter, self._seed = settings.colour, seed
        self._lighting = 255 * settings.lighting * colours.lighting_axes() if settings.lighting else None

    def draw(self, step: int, part: Part, images: int) -> Tensor:
        """(images, 4, 3) a matrix over an offset for each, the same however the batch is divided."""
        jitter, lighting = np.random.default_rng((self._seed, step)).spawn(2)
        shape, ours = (images * part.of, 3), slice(part.number, None, part.of)
        factors = 1 + self._jitter * jitter.uniform(-1, 1, shape)[ours]
        brightness, contrast, saturation = factors.T[..., None, None]
        matrices = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
        offsets = 128 * brightness * (1 - contrast) * np.ones(3)
        if self._lighting is not None:
            offsets += lighting.normal(size=shape)[ours, None] @ self._lighting.T
        return torch.from_numpy(np.concatenate((matrices, offsets), axis=1, dtype=np.float32))


def tinted(pixels: Tensor, tints: Tensor) -> Tensor:
    """(N, H, W, 3) uint8 pixels, and what `Tints` drew for them, to floats from 0 to 255."""
    rows = torch.baddbmm(tints[:, 3:], pixels.flatten(1, 2).float(), tints[:, :3])
    return rows.clamp_(0, 255).view(pixels.shape)
