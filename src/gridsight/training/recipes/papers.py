"""The authors' settings."""

from msgspec.structs import replace

from gridsight.core.detector import DetectorLoss, DetectorSettings, paper_anchors
from gridsight.core.resize import Square
from gridsight.networks import backbone_spec
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.classifier import ClassifierAugmentation, ClassifierRecipe
from gridsight.training.recipes.detector import DetectorAugmentation, DetectorRecipe
from gridsight.training.recipes.schema import Context, OptimizerSettings, Recipe, Schedule

VGG = ClassifierRecipe(
    epochs=74,
    batch_size=256,
    pass_size=32,
    validations=74,
    normalisation="mean",
    dropout=0.5,
    optimiser=OptimizerSettings(name="sgd", rate=0.01, weight_decay=5e-4, clip=0),
    schedule=Schedule(shape="plateau"),
    augmentation=ClassifierAugmentation(crop="scale", lighting=0.1),
)

CIFAR = ClassifierRecipe(
    epochs=300,
    batch_size=64,
    validations=300,
    keep="last",
    normalisation="standardise",
    optimiser=OptimizerSettings(
        name="sgd", rate=0.1, nesterov=True, weight_decay=1e-4, decay_all=True, clip=0
    ),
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
    optimiser=OptimizerSettings(name="sgd", rate=1e-3, bias_share=2, weight_decay=5e-4, clip=0),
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

VARIANTS: dict[str, Recipe] = {
    "paper-cifar": CIFAR,
    "paper-cifar-unaugmented": CIFAR_UNAUGMENTED,
    "paper-svhn": SVHN,
    "paper-coco": COCO,
    "tutorial": TUTORIAL,
}


def paper(context: Context, pretrained: Pretrained) -> Recipe:
    """The recipe of the paper that the model comes from. ResNets get DenseNet's, which it took from them."""
    start = pretrained.card
    if context.data.dataset.task == "detection":
        return replace(VOC, detector=start.detector) if start and start.detector else VOC
    if (spec := backbone_spec(pretrained.architecture)).paper == "vgg":
        return _vgg(context, pretrained)
    if spec.small_images:
        return SVHN if context.data.dataset.source.name.lower() == "svhn" else CIFAR
    return IMAGENET


def _vgg(context: Context, pretrained: Pretrained) -> ClassifierRecipe:
    start, recipe = pretrained.card, VGG
    size = context.setting("size", start.resize.size if start and isinstance(start.resize, Square) else 224)
    scale = size * 256 // 224
    recipe = replace(recipe, augmentation=replace(recipe.augmentation, scales=(scale, scale)))
    # A trained network goes on at a tenth of the rate, but one that A has only seeded does not.
    if start and start.architecture == pretrained.architecture:
        recipe = replace(recipe, optimiser=replace(recipe.optimiser, rate=1e-3))
    return recipe
