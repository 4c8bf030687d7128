"""The `fast` recipe for a detector."""

import numpy as np
from msgspec.structs import replace

from gridsight.core.detector import MOST_REGIONS, DetectorSettings
from gridsight.training.recipes.settings import (
    DetectorAugmentation,
    DetectorLoss,
    DetectorRecipe,
    Optimiser,
    Schedule,
)
from gridsight.training.recipes.situation import Situation

_SHALLOW = ("resnet18", "resnet34")

DETECTOR = DetectorRecipe(
    epochs=30,
    batch_size=8,
    frozen_stages=2,
    frozen_norm="statistics",
    training="joint",
    longest_aspect=3,
    optimiser=Optimiser(name="muon", rate=2e-3, backbone_share=0.1),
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


def fast_detector(situation: Situation) -> DetectorRecipe:
    recipe, start = DETECTOR, situation.start
    if start is None:
        recipe = replace(
            recipe, optimiser=replace(recipe.optimiser, backbone_share=1), epochs=5 * recipe.epochs
        )
    elif situation.backbone not in _SHALLOW:
        # The updates of more layers add up to a larger change in the maps.
        optimiser = replace(recipe.optimiser, backbone_share=recipe.optimiser.backbone_share / 2)
        recipe = replace(recipe, optimiser=optimiser)
    detector = start.detector if start and start.detector else recipe.detector
    most_objects = int(np.diff(situation.data.train.offsets).max())
    detector = replace(
        detector,
        proposals=max(detector.proposals, min(4 * most_objects, MOST_REGIONS)),
        detections=max(detector.detections, min(2 * most_objects, MOST_REGIONS)),
    )
    return replace(recipe, detector=detector)
