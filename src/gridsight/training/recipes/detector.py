"""A detector's settings, and its `fast` recipe."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from gridsight.core.detector import MOST_REGIONS, DetectorSettings
from gridsight.core.resize import Side
from gridsight.core.settings import Count, Settings
from gridsight.data import TrainingData
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.schema import (
    Augmentation,
    Context,
    OptimizerSettings,
    Recipe,
    Schedule,
    Weight,
)

_SHALLOW = ("resnet18", "resnet34")


class DetectorAugmentation(Augmentation, frozen=True, kw_only=True):
    crop: Literal["zoom", "none"]
    """`zoom` cuts squares around objects, and `none` shows whole images."""
    scales: tuple[Side, ...] = ()
    """For whole images: the short sides, one of which is drawn for each. By default, `size`."""


class DetectorLoss(Settings, frozen=True, kw_only=True):
    """What a detector is taught. The defaults are the paper's."""

    anchor_matching: Literal["overlap", "aligned"] = "overlap"
    """`overlap`: fixed IoU thresholds. `aligned`: each object takes the anchors that predict it best."""
    box_loss: Literal["smooth_l1", "giou"] = "smooth_l1"
    graded_labels: bool = False
    """Whether a region's target for its class grows with its IoU, so that tighter boxes score higher."""
    proposals: Annotated[int, Meta(ge=1, le=MOST_REGIONS)] = 300
    """The regions scored in each image."""
    examples: Count = 128
    """How many of those are learned from."""
    mining: bool = True
    """Whether the examples are the regions with the highest loss, or Fast R-CNN's random sample."""
    objectness_weight: Weight = 1.0
    proposal_box_weight: Weight = 1.0
    box_weight: Weight = 1.0
    naming_weight: Weight = 0.0
    """Of a second cross-entropy, among the object classes alone, on every region that overlaps an object."""


class DetectorRecipe(Recipe, frozen=True, kw_only=True):
    training: Literal["joint", "alternating"]
    longest_aspect: Annotated[float, Meta(ge=1)]
    """The limit on an input's long side, as a multiple of `size`."""
    augmentation: DetectorAugmentation
    detector: DetectorSettings
    loss: DetectorLoss

    def _conditions(self, data: TrainingData) -> dict[str, tuple[bool, str]]:
        return {
            "augmentation.zoom": (self.augmentation.crop == "zoom", "augmentation.crop=zoom"),
            "augmentation.scales": (self.augmentation.crop == "none", "augmentation.crop=none"),
        }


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
    detector=DetectorSettings(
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
    ),
    loss=DetectorLoss(
        anchor_matching="aligned",
        box_loss="giou",
        graded_labels=True,
        proposals=64,
        examples=32,
        objectness_weight=1.5,
        proposal_box_weight=4,
        box_weight=8,
        naming_weight=1,
    ),
)


def fast(context: Context, pretrained: Pretrained) -> DetectorRecipe:
    recipe, start = DETECTOR, pretrained.card
    if start is None:
        recipe = replace(
            recipe, optimiser=replace(recipe.optimiser, backbone_share=1), epochs=5 * recipe.epochs
        )
    elif pretrained.backbone not in _SHALLOW:
        # The updates of more layers add up to a larger change in the maps.
        optimiser = replace(recipe.optimiser, backbone_share=recipe.optimiser.backbone_share / 2)
        recipe = replace(recipe, optimiser=optimiser)
    detector = start.detector if start and start.detector else recipe.detector
    most_objects = int(np.diff(context.data.train.offsets).max())
    detector = replace(
        detector,
        proposals=max(detector.proposals, min(4 * most_objects, MOST_REGIONS)),
        detections=max(detector.detections, min(2 * most_objects, MOST_REGIONS)),
    )
    return replace(recipe, detector=detector)
