"""A detector's settings, and its `fast` recipe."""

import logging
from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta
from msgspec.structs import replace

from gridsight.core.detector import FAST_LOSS, MOST_REGIONS, DetectorLoss, DetectorSettings
from gridsight.core.resize import Side
from gridsight.core.settings import Count
from gridsight.data import TrainingData
from gridsight.networks import backbone_spec
from gridsight.networks.rfcn.necks import is_transformer
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.detector_mirroring import may_mirror
from gridsight.training.recipes.schema import (
    Augmentation,
    Context,
    OptimizerSettings,
    Recipe,
    Schedule,
)

log = logging.getLogger("gridsight")

_ECHOES = 2


class DetectorAugmentation(Augmentation, frozen=True, kw_only=True):
    crop: Literal["zoom", "none"]
    """`zoom` cuts crops around objects, and `none` shows whole images."""
    fill: bool = False
    """Whether a crop's shape follows its zoomed object, and the zoom rises until the image covers it."""
    scales: tuple[Side, ...] = ()
    """For whole images: the short sides, one of which is drawn for each. By default, `size`."""


class DetectorRecipe(Recipe, frozen=True, kw_only=True):
    training: Literal["joint", "alternating"]
    longest_aspect: Annotated[float, Meta(ge=1)]
    """The limit on an input's long side, as a multiple of `size`."""
    echoes: Count = 1
    """How many steps learn from each batch, on average. A frozen backbone computes its maps only once."""
    augmentation: DetectorAugmentation
    detector: DetectorSettings
    loss: DetectorLoss

    def _conditions(self, data: TrainingData) -> dict[str, tuple[bool, str]]:
        return {
            "augmentation.zoom": (self.augmentation.crop == "zoom", "augmentation.crop=zoom"),
            "augmentation.fill": (self.augmentation.crop == "zoom", "augmentation.crop=zoom"),
            "echoes": (self.training == "joint", "training=joint"),
            "augmentation.scales": (self.augmentation.crop == "none", "augmentation.crop=none"),
        }


PYRAMID = DetectorSettings(
    neck="pyramid",
    width=96,
    bins=5,
    coverage="exact",
    anchors=((32.0, 32.0),),
    object_prior=0.01,  # Starting there keeps the background from swamping the first steps.
    proposal_width=96,
    candidates_per_proposal=5,
    proposal_nms=0.8,
    passes=2,
    objectness_weight=0.4,
    nms=0.5,
)
TRANSFORMER = replace(
    PYRAMID,
    neck="transformer",
    width=128,
    bins=7,
    context=0.2,
    edge_bins=9,
    proposal_width=64,
    objectness_weight=0.3,
)
LIGHT = replace(PYRAMID, width=64, proposal_width=32)

DETECTOR = DetectorRecipe(
    epochs=30,
    batch_size=8,
    frozen_stages=2,
    frozen_norm="statistics",
    training="joint",
    longest_aspect=3,
    optimiser=OptimizerSettings(name="muon", rate=2e-3, backbone_share=0.1),
    schedule=Schedule(warmup=0.05),
    augmentation=DetectorAugmentation(crop="zoom", zoom=(0.6, 1.5), colour=0.4),
    detector=PYRAMID,
    loss=FAST_LOSS,
)


def fast(context: Context, pretrained: Pretrained) -> DetectorRecipe:
    recipe, start = DETECTOR, pretrained.card
    spec = backbone_spec(pretrained.architecture)
    with torch.device("meta"):
        backbone = spec.design.backbone()
    if is_transformer(backbone):
        stages = len(backbone.stages)
        is_frozen = start is not None and context.setting("frozen_stages", stages) >= stages
        is_joint = context.setting("training", recipe.training) == "joint"
        echoes = _ECHOES if is_frozen and is_joint and context.on_cpu else 1
        recipe = replace(recipe, detector=TRANSFORMER, frozen_stages=stages, echoes=echoes)
    elif context.prefer == "speed":
        recipe = replace(recipe, detector=LIGHT)
    if start is None:
        recipe = replace(
            recipe, optimiser=replace(recipe.optimiser, backbone_share=1), epochs=5 * recipe.epochs
        )
    elif not spec.shallow:
        # The updates of more layers add up to a larger change in the maps.
        optimiser = replace(recipe.optimiser, backbone_share=recipe.optimiser.backbone_share / 2)
        recipe = replace(recipe, optimiser=optimiser)
    if "augmentation.flip" not in context.overrides.values and not may_mirror(
        context.data.train, context.seed
    ):
        log.info("Not mirroring, since some classes differ by which way they face")
        recipe = replace(recipe, augmentation=replace(recipe.augmentation, flip=False))
    detector = start.detector if start and start.detector else recipe.detector
    return replace(recipe, detector=_for_the_crowds(detector, context))


def _for_the_crowds(detector: DetectorSettings, context: Context) -> DetectorSettings:
    """With enough regions for the most crowded training image."""
    most_objects, proposals_per_object = int(np.diff(context.data.train.offsets).max()), 4
    if context.prefer == "speed":
        detector, proposals_per_object = replace(detector, proposals=100, detections=100, passes=1), 2
    return replace(
        detector,
        proposals=max(detector.proposals, min(proposals_per_object * most_objects, MOST_REGIONS)),
        detections=max(detector.detections, min(2 * most_objects, MOST_REGIONS)),
    )
