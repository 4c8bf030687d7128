"""gridsight's own recipe: the most accuracy per minute, fitted to the data and the starting weights."""

import numpy as np
from msgspec.structs import replace

from gridsight.core.architecture import MOST_REGIONS, DetectorSettings
from gridsight.training.recipes.settings import (
    ClassifierAugmentation,
    ClassifierRecipe,
    DetectorAugmentation,
    DetectorLoss,
    DetectorRecipe,
    Optimiser,
    Recipe,
    Schedule,
)
from gridsight.training.recipes.situation import Situation

_SHALLOW = ("resnet18", "resnet34")

CLASSIFIER = ClassifierRecipe(
    epochs=10,
    batch_size=16,
    frozen_stages=3,
    frozen_norm="statistics",
    optimiser=Optimiser(rate=2e-3, backbone_share=0.05),
    schedule=Schedule(warmup=0.05),
    augmentation=ClassifierAugmentation(crop="zoom", zoom=(0.9, 1.6), colour=0.2),
    balance=True,
    label_smoothing=0.1,
)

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


def fast(situation: Situation) -> Recipe:
    recipe = _detector(situation) if situation.data.dataset.task == "detection" else _classifier(situation)
    if situation.start is None:
        recipe = replace(
            recipe, optimiser=replace(recipe.optimiser, backbone_share=1), epochs=5 * recipe.epochs
        )
    return recipe


def _classifier(situation: Situation) -> ClassifierRecipe:
    recipe = CLASSIFIER
    if isinstance(situation.asked, ClassifierRecipe) and situation.asked.fit in ("pad", "stretch"):
        # Whoever asks for whole images needs their edges.
        recipe = replace(recipe, augmentation=replace(recipe.augmentation, zoom=(0.9, 1.2)))
    return recipe


def _detector(situation: Situation) -> DetectorRecipe:
    recipe, start = DETECTOR, situation.start
    if situation.backbone not in _SHALLOW:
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
