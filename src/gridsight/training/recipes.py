"""How to train, as typed and frozen values."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from gridsight.core.architecture import Count, DetectorSettings, Fraction, Positive, Settings
from gridsight.core.card import TaskName
from gridsight.core.resizing import Side

Weight = Annotated[float, Meta(ge=0)]


class Optimiser(Settings, frozen=True, kw_only=True):
    """The rate rises over `warmup` of the run, holds for a while, and then falls evenly to zero."""

    name: Literal["adamw", "muon"] = "adamw"
    """`muon` orthogonalises the updates of the narrower hidden convolutions; AdamW trains the rest."""
    rate: Positive
    backbone_share: Positive
    """The backbone's rate, as a share of `rate`."""
    weight_decay: Weight = 0.05
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.05
    clip: Positive = 10.0
    """The largest gradient norm."""


class Augmentation(Settings, frozen=True, kw_only=True):
    flip: bool = True
    colour: Fraction = 0.2
    """How far brightness, contrast and saturation each move, up or down."""
    zoom: tuple[Positive, Positive]
    """The range of magnifications, relative to the size at which the model predicts."""


class _Recipe(Settings, frozen=True, kw_only=True):
    size: Side | None = None
    """A classifier's square side or a detector's short side, in pixels; by default, chosen for the data."""
    epochs: Count
    """The length of a run that is given neither epochs nor minutes."""
    batch_size: Count
    """For a detector, in crops of the smallest size; a step of larger crops has fewer."""
    frozen_stages: Annotated[int, Meta(ge=0)]
    """How many of the backbone's first stages keep their starting weights."""
    frozen_norm: bool
    """Whether the backbone's batch norm keeps its starting statistics."""
    optimiser: Optimiser
    augmentation: Augmentation


class ClassifierRecipe(_Recipe, frozen=True, kw_only=True):
    label_smoothing: Fraction = 0.1


class DetectorLoss(Settings, frozen=True, kw_only=True):
    """What a detector is taught. The defaults are the paper's."""

    anchor_matching: Literal["overlap", "aligned"] = "overlap"
    """`overlap`: fixed IoU thresholds. `aligned`: each object takes the anchors that predict it best."""
    box_loss: Literal["smooth_l1", "giou"] = "smooth_l1"
    graded_labels: bool = False
    """Whether a region's target for its class grows with its IoU, so that tighter boxes score higher."""
    proposals: Count = 300
    """The regions scored in each image."""
    hard_examples: Count = 128
    """How many of those, the ones with the highest loss, are learned from."""
    objectness_weight: Weight = 1.0
    proposal_box_weight: Weight = 1.0
    box_weight: Weight = 1.0
    naming_weight: Weight = 0.0
    """Of a second cross-entropy, among the object classes alone, on every region that overlaps an object."""


class DetectorRecipe(_Recipe, frozen=True, kw_only=True):
    detector: DetectorSettings
    loss: DetectorLoss


Recipe: TypeAlias = ClassifierRecipe | DetectorRecipe

_FAST_CLASSIFIER = ClassifierRecipe(
    epochs=10,
    batch_size=16,
    frozen_stages=3,
    frozen_norm=True,
    optimiser=Optimiser(rate=2e-3, backbone_share=0.05),
    augmentation=Augmentation(zoom=(0.9, 1.6)),
)

_FAST_DETECTOR = DetectorRecipe(
    epochs=30,
    batch_size=8,
    frozen_stages=2,
    frozen_norm=True,
    optimiser=Optimiser(name="muon", rate=2e-3, backbone_share=0.1),
    augmentation=Augmentation(zoom=(0.6, 1.5), colour=0.4),
    detector=DetectorSettings(
        neck="pyramid",
        width=96,
        bins=5,
        coverage="exact",
        anchors=((32.0, 32.0),),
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
        hard_examples=32,
        objectness_weight=1.5,
        proposal_box_weight=4,
        box_weight=8,
        naming_weight=1,
    ),
)

RECIPES: dict[str, dict[TaskName, Recipe]] = {
    "fast": {"classification": _FAST_CLASSIFIER, "detection": _FAST_DETECTOR}
}
