"""What a detector is shown of each image, and those scenes stacked into a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gridsight.core.arrays import Flags, Floats, Indices, Pixels
from gridsight.core.resize import PADDING_GREY
from gridsight.training.detection.targets import Objects


class Scene(NamedTuple):
    """What the network is shown of one image, and the objects in it."""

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
