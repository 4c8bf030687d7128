"""The detection task: both stages trained jointly, on crops."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from gridsight.core.card import Card
from gridsight.core.resizing import WholeImage
from gridsight.data import Split
from gridsight.inference.evaluation import Evaluation
from gridsight.networks import RFCN
from gridsight.training.detection.crops import Crop, Cropper
from gridsight.training.detection.proposal_loss import proposal_losses
from gridsight.training.detection.region_loss import region_losses
from gridsight.training.detection.targets import Objects
from gridsight.training.recipes import DetectorRecipe
from gridsight.training.task import Batch


class DetectionTask:
    headline = "ap"

    def __init__(self, card: Card, split: Split, recipe: DetectorRecipe, seed: int) -> None:
        assert isinstance(card.resize, WholeImage)
        self.card = card
        self._recipe, self._seed = recipe, seed
        self._cropper = Cropper(split, card.resize, recipe.batch_size, recipe.augmentation)
        # An epoch shows as many pixels as the split has, so that it costs what one over whole images would.
        pixels = sum(
            width * height * card.resize.scale((width, height)) ** 2 for width, height in split.sizes.tolist()
        )
        self.steps_per_epoch = math.ceil(pixels / self._cropper.pixels_per_step)

    def batch(self, step: int) -> Batch:
        """Pixels, then the fields of `Objects`."""
        crops = self._cropper.draw(np.random.default_rng((self._seed, step)))
        return torch.from_numpy(np.stack([crop.pixels for crop in crops])), *pad_objects(crops)

    def losses(self, network: nn.Module, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        assert isinstance(network, RFCN)
        objects, settings = Objects(*targets), self._recipe.loss
        maps = network.shared_maps(images)
        return {
            **proposal_losses(maps.anchor_scores, objects, maps.image_size, settings),
            **region_losses(network, maps, objects, settings),
        }

    def calibrated(self, evaluation: Evaluation) -> Card:
        """Each class gets the threshold that maximised its F1; one never found gets the others' median."""
        best = [scores["best_threshold"] for scores in evaluation.per_class.values()]
        found = [threshold for threshold in best if threshold is not None]
        if not found:
            return self.card
        usual = float(np.median(found))
        return replace(
            self.card, thresholds=tuple(round(usual if value is None else value, 4) for value in best)
        )


def pad_objects(crops: Sequence[Crop]) -> Objects:
    slots = (len(crops), max(1, *(len(crop.labels) for crop in crops)))
    boxes, labels = np.zeros((*slots, 4), np.float32), np.zeros(slots, np.int64)
    wanted, ignored = np.zeros(slots, bool), np.zeros(slots, bool)
    for row, crop in enumerate(crops):
        used = row, slice(len(crop.labels))
        boxes[used], labels[used], wanted[used], ignored[used] = (
            crop.boxes,
            crop.labels,
            ~crop.ignored,
            crop.ignored,
        )
    return Objects(*map(torch.from_numpy, (boxes, labels, wanted, ignored)))
