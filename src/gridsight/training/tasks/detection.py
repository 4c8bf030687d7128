"""The detection task: its batches, and the joint or alternating training of its stages."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.card import Card
from gridsight.core.detector import DetectorLoss
from gridsight.core.errors import GridsightError
from gridsight.core.resize import WholeImage
from gridsight.data import Split
from gridsight.networks import RFCN, Network
from gridsight.networks.rfcn.losses import joint_losses, proposal_losses, region_losses
from gridsight.networks.rfcn.targets import Objects
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.detector import DetectorRecipe
from gridsight.training.sampling import MicroBatch
from gridsight.training.tasks.base import UNCALIBRATED_THRESHOLD, Batch, Phase, Task
from gridsight.training.tasks.detection_crops import CANDIDATES, Cropper, WholeScenes, stack_scenes
from gridsight.training.tasks.detection_selection import choose_model, choose_resize

_PIXELS_KEPT = 1 << 27
"""By an `Echo`. Their maps take about 2 GB from DINOv2-S."""


class DetectionTask(Task):
    headline = "ap"
    choose_model = staticmethod(choose_model)

    def __init__(self, card: Card, split: Split, recipe: DetectorRecipe, seed: int) -> None:
        assert isinstance(card.resize, WholeImage)
        super().__init__(card, split, recipe, seed)
        self._recipe = recipe
        source = Cropper if recipe.augmentation.crop == "zoom" else WholeScenes
        self._scenes = source(split, card.resize, recipe)
        self.steps_per_epoch = self._scenes.steps_per_epoch
        self._echo = Echo(recipe.echoes, self._scenes.pixels_per_step, seed) if recipe.echoes > 1 else None

    def batch(self, step: int, micro_batch: MicroBatch) -> Batch:
        """Pixels, then the fields of `Objects`. Rows of pixels past their last are background candidates."""
        scenes = self._scenes.draw(self.seed, step, micro_batch)
        pixels, objects = stack_scenes(scenes)
        targets = list(objects[:4])
        if self.split.label_sets is not None:
            labelled = self.split.labelled(len(self.card.classes), [scene.image for scene in scenes])
            targets.append(torch.from_numpy(labelled))
        cropper = self._scenes if isinstance(self._scenes, Cropper) else None
        is_joint = self._recipe.training == "joint"
        if cropper and is_joint and (candidates := cropper.draw_background(self.seed, step, micro_batch)):
            pixels = torch.cat((pixels, stack_scenes(candidates)[0]))
        return pixels, *targets

    def load(self, step: int, micro_batch: MicroBatch) -> Batch:
        """With echoing, the numbers of the batch and the micro-batch come after the targets."""
        if self._echo is None:
            return super().load(step, micro_batch)
        *batch, jitter = super().load(number := self._echo.batch_at(step), micro_batch)
        return *batch, torch.tensor((number, micro_batch.number)), jitter

    def unpack(self, batch: Batch) -> Iterator[tuple[Pixels, Indices, Floats]]:
        for pixels, boxes, labels, wanted, *_ in zip(*(tensor.numpy() for tensor in batch), strict=False):
            yield pixels, labels[wanted], boxes[wanted]

    def phases(self, network: Network) -> Sequence[Phase]:
        assert isinstance(network, RFCN)
        stages = len(network.backbone.stages)
        if self._echo and self._recipe.frozen_stages < stages:
            raise GridsightError(f"settings: echoes need a frozen backbone; add --set frozen_stages={stages}")
        if self._recipe.training == "alternating":
            return alternating(network, self._recipe.loss)
        return [Phase(0, network, [network], partial(self._joint_losses, network))]

    def _joint_losses(self, network: RFCN, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        stages = None
        if self._echo:
            targets, (number, micro_batch) = targets[:-1], targets[-1].tolist()
            stages = self._echo.maps(number, micro_batch, partial(network.backbone_maps, images))
            if not torch.is_autocast_enabled(images.device.type):
                stages = [maps.float() for maps in stages]
        objects = Objects(*targets)
        if (crops := len(objects.boxes)) < len(images):
            hardest = _hardest(network, images[crops:], stages and [maps[crops:] for maps in stages])
            rows = torch.cat((torch.arange(crops, device=images.device), crops + hardest))
            images, stages = _rows(images, rows), stages and [_rows(maps, rows) for maps in stages]
            objects = objects.with_empty_images(len(hardest))
        return joint_losses(network, network.shared_maps(images, stages=stages), objects, self._recipe.loss)


class Echo:
    """Data echoing (Choi and others, 2019): several steps on one batch, to run a frozen backbone once.

    DINOv2 costs about four times what the rest of a step does. Its maps for recent batches are kept, and most
    steps take one of those batches again. Which one depends only on the seed and the step, and the cache only
    saves time, so a resumed run is the same run.
    """

    def __init__(self, echoes: int, pixels_per_step: int, seed: int) -> None:
        self._echoes, self._seed = echoes, seed
        self._window = max(1, _PIXELS_KEPT // pixels_per_step)
        self._maps: dict[int, dict[int, list[Tensor]]] = {}

    def batch_at(self, step: int) -> int:
        """The number of a step's batch: a new one every `echoes` steps, and between those a recent one."""
        newest, echo = divmod(step, self._echoes)
        recent = min(self._window, newest + 1) if echo else 1
        return newest - int(np.random.default_rng((self._seed, 2, step, 0)).integers(recent))

    def maps(self, batch: int, micro_batch: int, compute: Callable[[], list[Tensor]]) -> list[Tensor]:
        """What `compute` gives, rounded to bf16, which halves the memory."""
        kept = self._maps.setdefault(batch, {})
        if micro_batch not in kept:
            with torch.no_grad():
                kept[micro_batch] = [maps.bfloat16() for maps in compute()]
            for old in [number for number in self._maps if number <= batch - self._window]:
                del self._maps[old]
        return kept[micro_batch]


def _hardest(network: RFCN, candidates: Tensor, stages: list[Tensor] | None) -> Tensor:
    """The rows of the background crops in which the network is now surest of an object."""
    training = [layer for layer in network.modules() if layer.training]
    with torch.no_grad():
        objectness = network.eval().score_anchors(candidates, stages).logits.amax(dim=1)
    for layer in training:
        layer.training = True
    torch.clear_autocast_cache()  # It holds casts of the weights that no gradient could pass through.
    return objectness.topk(len(candidates) // CANDIDATES).indices


def _rows(maps: Tensor, rows: Tensor) -> Tensor:
    return maps[rows].contiguous(memory_format=torch.channels_last)


def alternating(network: RFCN, settings: DetectorLoss) -> list[Phase]:
    """Faster R-CNN's four steps, with py-R-FCN's lengths.

    1. A proposal network with a backbone of its own.
    2. The detector, from the starting weights again, on those proposals.
    3. The detector's own proposal network, on layers that now stay as they are.
    4. The layers that only regions read, on the new proposals.
    """
    proposal_model = copy.deepcopy(network)

    def proposing(learner: RFCN, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        size = images.shape[2], images.shape[3]
        return proposal_losses(learner.score_anchors(images), Objects(*targets), size, settings)

    def detecting(guide: RFCN | None, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        maps = network.shared_maps(images, guide.score_anchors(images) if guide else None)
        return region_losses(network, maps, Objects(*targets), settings)

    maps = [network.score_maps, network.box_maps]
    unshared = network.backbone.stages[network.neck.proposal_depth :]
    return [
        Phase(
            0,
            proposal_model,
            [proposal_model.backbone, proposal_model.neck, proposal_model.proposer],
            partial(proposing, proposal_model),
        ),
        Phase(0.2, network, [network.backbone, network.neck, *maps], partial(detecting, proposal_model)),
        Phase(0.5, network, [network.proposer], partial(proposing, network)),
        Phase(0.7, network, [*unshared, network.neck.regions, *maps], partial(detecting, None)),
    ]


def card_fields(split: Split, classes: int, pretrained: Pretrained, recipe: DetectorRecipe) -> dict[str, Any]:
    """Those that are particular to a detector."""
    return {
        "compression": pretrained.card.compression if pretrained.card else None,
        "detector": recipe.detector,
        "resize": choose_resize(split, recipe),
        "tile": int(np.median(split.sizes.min(axis=1))),
        "thresholds": (UNCALIBRATED_THRESHOLD,) * classes,
    }
