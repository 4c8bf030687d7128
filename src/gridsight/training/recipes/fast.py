"""gridsight's own recipe: the most accuracy per minute, fitted to the data and the starting weights."""

import math

import numpy as np
from msgspec.structs import replace

from gridsight.core.architecture import MOST_REGIONS, DetectorSettings
from gridsight.core.card import Card
from gridsight.core.names import small_network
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
_IMAGES_PER_CPU_MINUTE = 3000
_EPOCHS_WORTH_UNFREEZING = 10
_MOST_EPOCHS_FACTOR, _STEPS_PER_VALIDATION, _FEWEST_VALIDATIONS_TO_STOP_BY = 3, 35, 10

CLASSIFIER = ClassifierRecipe(
    epochs=10,
    batch_size=16,
    frozen_stages=2,
    frozen_norm="statistics",
    head_images=2000,
    optimiser=Optimiser(name="muon", rate=5e-4, backbone_share=0.4),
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
    return _detector(situation) if situation.data.dataset.task == "detection" else _classifier(situation)


def _classifier(situation: Situation) -> ClassifierRecipe:
    recipe = _fine_tuning(situation, situation.start) if situation.start else _from_scratch(situation)
    if isinstance(situation.asked, ClassifierRecipe) and situation.asked.fit in ("pad", "stretch"):
        # Whoever asks for whole images needs their edges.
        recipe = replace(recipe, augmentation=replace(recipe.augmentation, zoom=(0.9, 1.2)))
    if situation.open_ended:
        epochs = _MOST_EPOCHS_FACTOR * recipe.epochs
        validations = epochs * len(situation.data.train) // recipe.batch_size // _STEPS_PER_VALIDATION
        if validations >= _FEWEST_VALIDATIONS_TO_STOP_BY:
            schedule = Schedule(shape="plateau", warmup=0.02, most_cuts=1, stop=True)
            recipe = replace(recipe, epochs=epochs, validations=validations, schedule=schedule)
    return recipe


def for_backbone(recipe: ClassifierRecipe, backbone: str) -> ClassifierRecipe:
    """With the rate at which a trained `backbone` is fine-tuned."""
    if backbone.startswith("vgg"):  # Its wide layers have no batch norm to absorb large updates.
        return replace(recipe, optimiser=replace(recipe.optimiser, backbone_share=0.04))
    return recipe


def _fine_tuning(situation: Situation, start: Card) -> ClassifierRecipe:
    recipe, data = for_backbone(CLASSIFIER, situation.backbone), situation.data
    affordable = (situation.minutes or math.inf) * _IMAGES_PER_CPU_MINUTE if situation.on_cpu else math.inf
    if affordable < _EPOCHS_WORTH_UNFREEZING * len(data.train):
        recipe = replace(recipe, frozen_stages=recipe.frozen_stages + 1)
    if start.task == "classification" and start.class_indices().keys() >= set(data.dataset.classes):
        recipe = replace(recipe, head_images=0)  # The trained head carries over.
    return recipe


def _from_scratch(situation: Situation) -> ClassifierRecipe:
    optimiser = replace(CLASSIFIER.optimiser, rate=2e-3, backbone_share=1)
    recipe = replace(CLASSIFIER, epochs=5 * CLASSIFIER.epochs, head_images=0, optimiser=optimiser)
    if small_network(situation.architecture):
        # A step of few tiny images is mostly overhead, and resampling them blurs what little they show.
        batch_size = min(max(len(situation.data.train) // 100, recipe.batch_size), 128)
        optimiser = replace(optimiser, rate=optimiser.rate * math.sqrt(batch_size / recipe.batch_size))
        shift = ClassifierAugmentation(crop="shift")
        recipe = replace(recipe, batch_size=batch_size, optimiser=optimiser, augmentation=shift)
    return recipe


def _detector(situation: Situation) -> DetectorRecipe:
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
