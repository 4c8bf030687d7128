"""The `fast` recipe for a classifier, planned for its time and its device."""

import math

from msgspec.structs import replace

from gridsight.core.card import Card
from gridsight.core.model_names import small_network
from gridsight.core.resize import Fit, Square
from gridsight.training.recipes.settings import (
    ClassifierAugmentation,
    ClassifierRecipe,
    Optimiser,
    Schedule,
)
from gridsight.training.recipes.situation import Situation

_IMAGES_PER_CPU_MINUTE, _IMAGES_PER_GPU_MINUTE = 3000, 50_000
_MOST_EPOCHS_FACTOR, _STEPS_PER_VALIDATION, _FEWEST_VALIDATIONS_TO_STOP_BY = 3, 35, 10
_STEPS_PER_EPOCH = 100
_MINUTES_WORTH_COMPILING, _STEPS_WORTH_COMPILING = 20, 30_000
_FIRST_SIZE_SHARE = 0.57
_EPOCHS_WORTH_AVERAGING = 15

CLASSIFIER = ClassifierRecipe(
    epochs=10,
    batch_size=16,
    frozen_stages=2,
    frozen_norm="statistics",
    head_images=2000,
    optimiser=Optimiser(name="muon", rate=5e-4, backbone_share=0.4),
    schedule=Schedule(warmup=0.05),
    augmentation=ClassifierAugmentation(crop="zoom", zoom=(0.9, 2.0), colour=0.2),
    balance=True,
    label_smoothing=0.1,
)


def fast_classifier(situation: Situation) -> ClassifierRecipe:
    recipe = _fine_tuning(situation, situation.start) if situation.start else _from_scratch(situation)
    if _fit(situation) != "crop":  # Whoever asks for whole images needs their edges.
        recipe = replace(recipe, augmentation=replace(recipe.augmentation, zoom=(0.9, 1.2)))
    if not situation.on_cpu or (small_network(situation.architecture) and not situation.start):
        recipe = _with_larger_batches(recipe, situation)
    if situation.open_ended:
        return _stopping_by_itself(recipe, situation)
    if situation.start and not situation.backbone.startswith("vgg"):
        recipe = _for_its_length(recipe, situation)
    return replace(recipe, compile=situation.can_compile and _repays_compiling(situation))


def for_backbone(recipe: ClassifierRecipe, backbone: str) -> ClassifierRecipe:
    """With the rate at which a trained `backbone` is fine-tuned."""
    if backbone.startswith("vgg"):  # Its wide layers have no batch norm to absorb large updates.
        return replace(recipe, optimiser=replace(recipe.optimiser, backbone_share=0.04))
    return recipe


def _fine_tuning(situation: Situation, start: Card) -> ClassifierRecipe:
    recipe, data = for_backbone(CLASSIFIER, situation.backbone), situation.data
    if situation.minutes and situation.on_cpu and _expected_epochs(situation) < recipe.epochs:
        recipe = replace(recipe, frozen_stages=recipe.frozen_stages + 1, unfreezing=0.3)
    if start.task == "classification" and start.knows(data.dataset.classes):
        recipe = replace(recipe, head_images=0)  # The trained head carries over.
    return recipe


def _from_scratch(situation: Situation) -> ClassifierRecipe:
    optimiser = replace(CLASSIFIER.optimiser, rate=2e-3, backbone_share=1)
    recipe = replace(CLASSIFIER, epochs=5 * CLASSIFIER.epochs, head_images=0, optimiser=optimiser)
    if small_network(situation.architecture):
        # Resampling tiny images blurs what little they show.
        recipe = replace(recipe, augmentation=ClassifierAugmentation(crop="shift"))
    return recipe


def _stopping_by_itself(recipe: ClassifierRecipe, situation: Situation) -> ClassifierRecipe:
    epochs = _MOST_EPOCHS_FACTOR * recipe.epochs
    validations = epochs * len(situation.data.train) // recipe.batch_size // _STEPS_PER_VALIDATION
    if validations < _FEWEST_VALIDATIONS_TO_STOP_BY:
        return recipe
    schedule = Schedule(shape="plateau", warmup=0.02, most_cuts=1, stop=True)
    return replace(recipe, epochs=epochs, validations=validations, schedule=schedule)


def _for_its_length(recipe: ClassifierRecipe, situation: Situation) -> ClassifierRecipe:
    """A short run must move its weights quickly, and a long one must not forget what they knew."""
    epochs = _expected_epochs(situation)
    haste = min(max(recipe.epochs / epochs, 0.6), 2)
    return replace(
        recipe,
        optimiser=replace(recipe.optimiser, backbone_share=round(haste * recipe.optimiser.backbone_share, 3)),
        # A GPU's step is mostly launches, which smaller images do not save.
        first_size_share=_FIRST_SIZE_SHARE if situation.on_cpu else 1.0,
        averaged_share=0.5 if epochs >= _EPOCHS_WORTH_AVERAGING else 0.0,
    )


def _expected_epochs(situation: Situation) -> float:
    if situation.minutes is None:
        return (situation.asked or CLASSIFIER).epochs
    speed = _IMAGES_PER_CPU_MINUTE if situation.on_cpu else _IMAGES_PER_GPU_MINUTE
    return situation.minutes * speed / len(situation.data.train)


def _fit(situation: Situation) -> Fit:
    asked, start = situation.asked, situation.start
    if isinstance(asked, ClassifierRecipe) and asked.fit:
        return asked.fit
    return start.resize.fit if start and isinstance(start.resize, Square) else "crop"


def _with_larger_batches(recipe: ClassifierRecipe, situation: Situation) -> ClassifierRecipe:
    """A step of few images is mostly overhead where they are tiny, or the device is a GPU."""
    most = 128 if small_network(situation.architecture) else 64
    batch_size = min(max(len(situation.data.train) // _STEPS_PER_EPOCH, recipe.batch_size), most)
    rate = recipe.optimiser.rate * math.sqrt(batch_size / recipe.batch_size)
    return replace(recipe, batch_size=batch_size, optimiser=replace(recipe.optimiser, rate=rate))


def _repays_compiling(situation: Situation) -> bool:
    if situation.minutes is not None:
        return situation.minutes >= _MINUTES_WORTH_COMPILING
    asked = situation.asked
    return bool(
        asked and asked.epochs * len(situation.data.train) >= _STEPS_WORTH_COMPILING * asked.batch_size
    )
