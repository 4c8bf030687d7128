"""A classifier's settings, and the values that its `fast` recipe starts from."""

from typing import Annotated, Literal

from msgspec import Meta, to_builtins
from msgspec.structs import replace

from gridsight.core.resize import Fit, Side
from gridsight.core.settings import Compression, Fraction, Positive
from gridsight.data import TrainingData
from gridsight.training.arguments import flatten
from gridsight.training.recipes.schema import (
    Augmentation,
    BelowOne,
    OptimizerSettings,
    Recipe,
    Schedule,
)

HEAD_IMAGES = 2000
NEED_FRESH_VIEWS = {
    "augmentation.colour": 0,
    "augmentation.lighting": 0,
    "first_size_share": 1,
    "teacher": None,
}
"""The settings that change an image anew in every step, which a cache cannot, each with its value for off."""
NEED_MORE_VIEWS = ("augmentation.flip", "augmentation.crop", "augmentation.zoom", "augmentation.scales")
"""The settings that shape every cached view but the first, which is what prediction sees."""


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
    token_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """The share of a transformer's patch tokens, drawn at random, that a step's trained blocks see."""
    cached_views: Annotated[int, Meta(ge=0)] = 0
    """If not 0, each image has only this many views, for which the frozen stages' outputs are kept."""
    teacher: str | None = None
    """A pretrained model whose linear probe labels the crops, in place of the labels themselves."""
    label_smoothing: Fraction = 0.0
    dropout: BelowOne | None = None
    """By default, 0.5 in a VGG and none in a DenseNet."""
    compression: Compression | None = None
    initialisation: Literal["he", "glorot", "normal"] = "he"
    deviation: Positive = 0.01
    """Of the `normal` initialisation."""

    def _conditions(self, data: TrainingData) -> dict[str, tuple[bool, str]]:
        values = flatten(to_builtins(self))
        conditions = {
            **{
                key: (not self.cached_views or values[key] == off, "cached_views=0")
                for key, off in NEED_FRESH_VIEWS.items()
            },
            "cached_views": (not (self.teacher and self.cached_views), "no teacher"),
            "augmentation.zoom": (self.augmentation.crop == "zoom", "augmentation.crop=zoom"),
            "augmentation.scales": (self.augmentation.crop == "scale", "augmentation.crop=scale"),
            "deviation": (self.initialisation == "normal", "initialisation=normal"),
            "label_smoothing": (not data.multi_label, "one label per image"),
        }
        unseen = [
            key for key in NEED_MORE_VIEWS if self.cached_views == 1 and values[key] not in (False, "none")
        ]
        return conditions | dict.fromkeys(unseen, (False, "cached_views of 0, or of 2 or more"))


CLASSIFIER = ClassifierRecipe(
    epochs=10,
    batch_size=16,
    frozen_stages=2,
    frozen_norm="statistics",
    head_images=HEAD_IMAGES,
    optimiser=OptimizerSettings(name="muon", rate=5e-4, backbone_share=0.4),
    schedule=Schedule(warmup=0.05),
    augmentation=ClassifierAugmentation(crop="zoom", zoom=(0.9, 2.0), colour=0.2),
    balance=True,
    label_smoothing=0.1,
)


TRANSFORMER = replace(
    CLASSIFIER,
    epochs=8,
    validations=2,
    token_share=0.33,
    optimiser=OptimizerSettings(name="adamw", rate=1e-4, layer_decay=0.8),
    schedule=Schedule(warmup=0.1),
)
