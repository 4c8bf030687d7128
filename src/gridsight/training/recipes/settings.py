"""Every setting of a run, as typed and frozen values."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from gridsight.core.detector import MOST_REGIONS, DetectorSettings
from gridsight.core.resize import Fit, Side
from gridsight.core.settings import Compression, Count, Fraction, Positive, Settings

Weight = Annotated[float, Meta(ge=0)]
BelowOne = Annotated[float, Meta(ge=0, lt=1)]
NormalisationRule: TypeAlias = Literal["imagenet", "mean", "standardise", "unit"]


class Optimiser(Settings, frozen=True, kw_only=True):
    name: Literal["adamw", "muon", "sgd"] = "adamw"
    """`muon` orthogonalises the updates of the narrower hidden convolutions; AdamW trains the rest."""
    rate: Positive
    backbone_share: Positive = 1.0
    """The backbone's rate, as a share of `rate`."""
    bias_share: Positive = 1.0
    momentum: BelowOne = 0.9
    nesterov: bool = False
    """For SGD."""
    weight_decay: Weight = 0.05
    decay_all: bool = False
    """Whether biases and batch norm's scales are decayed too."""
    clip: Weight = 10.0
    """The largest gradient norm; 0 for no limit."""


class Schedule(Settings, frozen=True, kw_only=True):
    shape: Literal["linear", "steps", "plateau"] = "linear"
    """`linear` holds the rate for a while and then lowers it evenly to zero. The others cut it tenfold."""
    warmup: BelowOne = 0.0
    """The fraction of the run over which the rate rises."""
    cuts: tuple[Fraction, ...] = ()
    """For `steps`: the fractions of the run at which the rate is cut."""
    patience: Count = 3
    """For `plateau`: how many validations without a better score bring a cut."""
    most_cuts: Count = 3
    stop: bool = False
    """For `plateau`: whether the run ends at the plateau after the last cut."""


class Augmentation(Settings, frozen=True, kw_only=True):
    flip: bool = True
    colour: Fraction = 0.0
    """How far brightness, contrast and saturation each move, up or down."""
    lighting: Fraction = 0.0
    """The deviation of AlexNet's colour shift along the principal components of the training pixels."""
    zoom: tuple[Positive, Positive] = (1.0, 1.0)
    """For `zoom` crops: the range of magnifications, relative to the size at which the model predicts."""


class ClassifierAugmentation(Augmentation, frozen=True, kw_only=True):
    crop: Literal["zoom", "scale", "area", "shift", "none"]
    """`scale` is VGG's, `area` is the random resized crop, and `shift` pads an eighth on every side."""
    scales: tuple[Side, Side] = (256, 256)
    """For `scale` crops: the range of S, the short side that an image has before it is cropped."""


class DetectorAugmentation(Augmentation, frozen=True, kw_only=True):
    crop: Literal["zoom", "none"]
    """`zoom` cuts squares around objects, and `none` shows whole images."""
    scales: tuple[Side, ...] = ()
    """For whole images: the short sides, one of which is drawn for each. By default, `size`."""


class _Recipe(Settings, frozen=True, kw_only=True):
    size: Side | None = None
    """A classifier's square side or a detector's short side, in pixels; by default, chosen for the data."""
    epochs: Count
    """The length of a run that is given neither epochs nor minutes."""
    batch_size: Annotated[int, Meta(ge=1, le=65_536)]
    """Images per update, over all devices. A step of a detector's larger crops has fewer."""
    pass_size: Count = 256
    """The most images that one device takes at once. A larger batch accumulates gradients."""
    frozen_stages: Annotated[int, Meta(ge=0)] = 0
    """How many of the backbone's first stages keep their starting weights."""
    unfreezing: BelowOne = 0.0
    """The fraction of the run for which the next stage after those stays frozen too, if the features suit."""
    frozen_norm: Literal["none", "statistics", "all"] = "none"
    """What the backbone's batch norm keeps as it was: `all` is its scales and shifts too."""
    normalisation: NormalisationRule = "imagenet"
    """Of pixels, from scratch. `mean` and `standardise` are measured on the training images."""
    validations: Count = 5
    """The most that are spread over the run."""
    averaged_share: Fraction = 0.0
    """The last fraction of the run, over whose steps the final weights are a mean."""
    keep: Literal["best", "last"] = "best"
    learn_from_val: bool = False
    """Whether the validation images are trained on too, as in a final run after tuning."""
    compile: bool = False
    """Whether the steps run under `torch.compile`, which takes minutes to begin."""
    optimiser: Optimiser
    schedule: Schedule


class ClassifierRecipe(_Recipe, frozen=True, kw_only=True):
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


class DetectorRecipe(_Recipe, frozen=True, kw_only=True):
    training: Literal["joint", "alternating"]
    longest_aspect: Annotated[float, Meta(ge=1)]
    """The limit on an input's long side, as a multiple of `size`."""
    augmentation: DetectorAugmentation
    detector: DetectorSettings
    loss: DetectorLoss


Recipe: TypeAlias = ClassifierRecipe | DetectorRecipe
