"""The authors' settings."""

from msgspec.structs import replace

from gridsight.core.detector import DetectorSettings, paper_anchors
from gridsight.core.model_names import small_network
from gridsight.core.resize import Square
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

VGG = ClassifierRecipe(
    epochs=74,
    batch_size=256,
    pass_size=32,
    validations=74,
    normalisation="mean",
    dropout=0.5,
    optimiser=Optimiser(name="sgd", rate=0.01, weight_decay=5e-4, clip=0),
    schedule=Schedule(shape="plateau"),
    augmentation=ClassifierAugmentation(crop="scale", lighting=0.1),
)

CIFAR = ClassifierRecipe(
    epochs=300,
    batch_size=64,
    validations=300,
    keep="last",
    normalisation="standardise",
    optimiser=Optimiser(name="sgd", rate=0.1, nesterov=True, weight_decay=1e-4, decay_all=True, clip=0),
    schedule=Schedule(shape="steps", cuts=(0.5, 0.75)),
    augmentation=ClassifierAugmentation(crop="shift"),
)
CIFAR_UNAUGMENTED = replace(CIFAR, dropout=0.2, augmentation=ClassifierAugmentation(crop="none", flip=False))
SVHN = replace(CIFAR_UNAUGMENTED, epochs=40, keep="best", normalisation="unit")
IMAGENET = replace(
    CIFAR,
    epochs=90,
    batch_size=256,
    pass_size=32,
    normalisation="imagenet",
    schedule=Schedule(shape="steps", cuts=(1 / 3, 2 / 3)),
    augmentation=ClassifierAugmentation(crop="area", colour=0.4, lighting=0.1),
)

# Each of the detector's two steps is 30% of the run: the paper's 30,000 batches of 8 from 16,551 images.
VOC = DetectorRecipe(
    size=600,
    longest_aspect=1000 / 600,
    epochs=48,
    batch_size=8,
    pass_size=1,
    frozen_stages=2,
    frozen_norm="all",
    training="alternating",
    optimiser=Optimiser(name="sgd", rate=1e-3, bias_share=2, weight_decay=5e-4, clip=0),
    schedule=Schedule(shape="steps", cuts=(2 / 3,)),
    augmentation=DetectorAugmentation(crop="none"),
    detector=DetectorSettings(),
    loss=DetectorLoss(),
)
COCO = replace(
    VOC,
    epochs=39,
    schedule=Schedule(shape="steps", cuts=(0.75,)),
    detector=DetectorSettings(anchors=paper_anchors(4, 8, 16, 32)),
)
TUTORIAL = replace(VOC, detector=DetectorSettings(bins=3, kernel=3, proposal_stage="conv5", nms=0.7))


def paper(situation: Situation) -> Recipe:
    """The recipe of the paper that the model comes from. ResNets get DenseNet's, which it took from them."""
    start = situation.start
    if situation.data.dataset.task == "detection":
        return replace(VOC, detector=start.detector) if start and start.detector else VOC
    if situation.backbone.startswith("vgg"):
        return _vgg(situation)
    if small_network(situation.architecture):
        return SVHN if situation.data.dataset.source.name.lower() == "svhn" else CIFAR
    return IMAGENET


def _vgg(situation: Situation) -> ClassifierRecipe:
    start, recipe = situation.start, VGG
    size = (situation.asked and situation.asked.size) or (
        start.resize.size if start and isinstance(start.resize, Square) else 224
    )
    scale = size * 256 // 224
    recipe = replace(recipe, augmentation=replace(recipe.augmentation, scales=(scale, scale)))
    # A trained network goes on at a tenth of the rate, but one that A has only seeded does not.
    if start and start.architecture == situation.architecture:
        recipe = replace(recipe, optimiser=replace(recipe.optimiser, rate=1e-3))
    return recipe
