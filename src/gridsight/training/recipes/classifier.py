"""A classifier's settings, and its `fast` recipe, which is planned for the time and the device."""

import math
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from gridsight.core.model_names import small_network
from gridsight.core.resize import Fit, Side, Square
from gridsight.core.settings import Compression, Fraction, Positive
from gridsight.data import TrainingData
from gridsight.training.budget import expected_images
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.schema import (
    Augmentation,
    BelowOne,
    Context,
    OptimizerSettings,
    Recipe,
    Schedule,
)

_MOST_EPOCHS_FACTOR, _STEPS_PER_VALIDATION, _FEWEST_VALIDATIONS_TO_STOP_BY = 3, 35, 10
_STEPS_PER_EPOCH = 100
_MINUTES_WORTH_COMPILING, _STEPS_WORTH_COMPILING = 20, 30_000
_FIRST_SIZE_SHARE = 0.57
_EPOCHS_WORTH_AVERAGING = 15


class ClassifierAugmentation(Augmentation, frozen=True, kw_only=True):
    crop: Literal["zoom", "scale", "area", "shift", "none"]
    """`scale` is VGG's, `area` is the random resized crop, and `shift` pads an eighth on every side."""
    scales: tuple[Side, Side] = (256, 256)
    """For `scale` crops: the range of S, the short side that an image has before it is cropped."""


class ClassifierRecipe(Recipe, frozen=True, kw_only=True):
    augmentation: ClassifierAugmentation
    fit: Fit | None = None
    """How an image becomes square. By default as the starting weights have it, or else by cropping."""
    balance: bool = False
    """Whether every class counts the same, however few images it has."""
    head_images: Annotated[int, Meta(ge=0)] = 0
    """On how many images, at most, the last layer is solved for before the first step."""
    first_size_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """The side of the first steps' images, as a share of `size`, to which it then grows."""
    label_smoothing: Fraction = 0.0
    dropout: BelowOne | None = None
    """By default, 0.5 in a VGG and none in a DenseNet."""
    compression: Compression | None = None
    initialisation: Literal["he", "glorot", "normal"] = "he"
    deviation: Positive = 0.01
    """Of the `normal` initialisation."""

    def _conditions(self, data: TrainingData) -> dict[str, tuple[bool, str]]:
        return {
            "augmentation.zoom": (self.augmentation.crop == "zoom", "augmentation.crop=zoom"),
            "augmentation.scales": (self.augmentation.crop == "scale", "augmentation.crop=scale"),
            "deviation": (self.initialisation == "normal", "initialisation=normal"),
            "label_smoothing": (not data.multi_label, "one label per image"),
        }


CLASSIFIER = ClassifierRecipe(
    epochs=10,
    batch_size=16,
    frozen_stages=2,
    frozen_norm="statistics",
    head_images=2000,
    optimiser=OptimizerSettings(name="muon", rate=5e-4, backbone_share=0.4),
    schedule=Schedule(warmup=0.05),
    augmentation=ClassifierAugmentation(crop="zoom", zoom=(0.9, 2.0), colour=0.2),
    balance=True,
    label_smoothing=0.1,
)


def fast(context: Context, pretrained: Pretrained) -> ClassifierRecipe:
    recipe = _fine_tuning(context, pretrained) if pretrained.card else _from_scratch(pretrained)
    if _fit(context, pretrained) != "crop":  # Whoever asks for whole images needs their edges.
        recipe = replace(recipe, augmentation=replace(recipe.augmentation, zoom=(0.9, 1.2)))
    if not context.on_cpu or (small_network(pretrained.architecture) and not pretrained.card):
        recipe = _with_larger_batches(recipe, context, pretrained)
    if context.open_ended:
        return _stopping_by_itself(recipe, context)
    if pretrained.card and not pretrained.backbone.startswith("vgg"):
        recipe = _for_its_length(recipe, context)
    return replace(recipe, compile=context.hardware.can_compile and _repays_compiling(recipe, context))


def for_backbone(recipe: ClassifierRecipe, backbone: str) -> ClassifierRecipe:
    """With the rate at which a trained `backbone` is fine-tuned."""
    if backbone.startswith("vgg"):  # Its wide layers have no batch norm to absorb large updates.
        return replace(recipe, optimiser=replace(recipe.optimiser, backbone_share=0.04))
    return recipe


def _fine_tuning(context: Context, pretrained: Pretrained) -> ClassifierRecipe:
    recipe, data = for_backbone(CLASSIFIER, pretrained.backbone), context.data
    if context.minutes and context.on_cpu and _expected_epochs(context) < recipe.epochs:
        recipe = replace(recipe, frozen_stages=recipe.frozen_stages + 1, unfreezing=0.3)
    if (start := pretrained.card) and start.task == "classification" and start.knows(data.dataset.classes):
        recipe = replace(recipe, head_images=0)  # The trained head carries over.
    return recipe


def _from_scratch(pretrained: Pretrained) -> ClassifierRecipe:
    optimiser = replace(CLASSIFIER.optimiser, rate=2e-3, backbone_share=1)
    recipe = replace(CLASSIFIER, epochs=5 * CLASSIFIER.epochs, head_images=0, optimiser=optimiser)
    if small_network(pretrained.architecture):
        # Resampling tiny images blurs what little they show.
        recipe = replace(recipe, augmentation=ClassifierAugmentation(crop="shift"))
    return recipe


def _stopping_by_itself(recipe: ClassifierRecipe, context: Context) -> ClassifierRecipe:
    epochs = _MOST_EPOCHS_FACTOR * recipe.epochs
    validations = epochs * len(context.data.train) // recipe.batch_size // _STEPS_PER_VALIDATION
    if validations < _FEWEST_VALIDATIONS_TO_STOP_BY:
        return recipe
    schedule = Schedule(shape="plateau", warmup=0.02, most_cuts=1, stop=True)
    return replace(recipe, epochs=epochs, validations=validations, schedule=schedule)


def _for_its_length(recipe: ClassifierRecipe, context: Context) -> ClassifierRecipe:
    """A short run must move its weights quickly, and a long one must not forget what they knew."""
    epochs = _expected_epochs(context)
    haste = min(max(recipe.epochs / epochs, 0.6), 2)
    return replace(
        recipe,
        optimiser=replace(recipe.optimiser, backbone_share=round(haste * recipe.optimiser.backbone_share, 3)),
        # A GPU's step is mostly launches, which smaller images do not save.
        first_size_share=_FIRST_SIZE_SHARE if context.on_cpu else 1.0,
        averaged_share=0.5 if epochs >= _EPOCHS_WORTH_AVERAGING else 0.0,
    )


def _expected_epochs(context: Context) -> float:
    if context.minutes is None:
        return context.setting("epochs", CLASSIFIER.epochs)
    return expected_images(context.minutes, context.hardware) / len(context.data.train)


def _fit(context: Context, pretrained: Pretrained) -> Fit:
    start = pretrained.card
    usual: Fit = start.resize.fit if start and isinstance(start.resize, Square) else "crop"
    return context.setting("fit", usual)


def _with_larger_batches(
    recipe: ClassifierRecipe, context: Context, pretrained: Pretrained
) -> ClassifierRecipe:
    """A step of few images is mostly overhead where they are tiny, or the device is a GPU."""
    most = 128 if small_network(pretrained.architecture) else 64
    batch_size = min(max(len(context.data.train) // _STEPS_PER_EPOCH, recipe.batch_size), most)
    rate = recipe.optimiser.rate * math.sqrt(batch_size / recipe.batch_size)
    return replace(recipe, batch_size=batch_size, optimiser=replace(recipe.optimiser, rate=rate))


def _repays_compiling(recipe: ClassifierRecipe, context: Context) -> bool:
    if context.minutes is not None:
        return context.minutes >= _MINUTES_WORTH_COMPILING
    images = context.setting("epochs", recipe.epochs) * len(context.data.train)
    return images >= _STEPS_WORTH_COMPILING * context.setting("batch_size", recipe.batch_size)
