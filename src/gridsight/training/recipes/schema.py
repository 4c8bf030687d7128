"""The settings that every recipe has, as typed and frozen values, and what a built-in one may depend on."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta
from torch import nn

from gridsight.artifacts.hardware import Hardware
from gridsight.core.choices import Preference
from gridsight.core.resize import Side
from gridsight.core.settings import Count, Fraction, Positive, Settings
from gridsight.data import TrainingData
from gridsight.networks import Backbone
from gridsight.training.arguments import Overrides
from gridsight.training.budget import Deadline

Weight = Annotated[float, Meta(ge=0)]
BelowOne = Annotated[float, Meta(ge=0, lt=1)]
type NormalisationRule = Literal["imagenet", "mean", "standardise", "unit"]

_FOR_ONE_NETWORK = (
    *("optimiser.", "frozen_", "unfreezing", "dropout", "compression"),
    *("training", "echoes", "detector.neck", "detector.proposal_stage"),
)


class OptimizerSettings(Settings, frozen=True, kw_only=True):
    name: Literal["adamw", "muon", "sgd"] = "adamw"
    """`muon` orthogonalises the updates of the narrower hidden convolutions; AdamW trains the rest."""
    rate: Positive
    backbone_share: Positive = 1.0
    """The backbone's rate, as a share of `rate`."""
    layer_decay: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """Each stage of the backbone has this times the rate of the next."""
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


class Recipe(Settings, frozen=True, kw_only=True):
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
    """The fraction of the run for which the next stage after those stays frozen too."""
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
    optimiser: OptimizerSettings
    schedule: Schedule
    augmentation: Augmentation

    def inactive_settings(self, backbone: Backbone | None, data: TrainingData) -> dict[str, str]:
        """The keys that this run would not read, each with what it needs. `backbone` is pretrained."""
        learns = backbone is None or self.frozen_stages < len(backbone.stages)
        has_norm = backbone is None or any(isinstance(one, nn.BatchNorm2d) for one in backbone.modules())
        conditions = {
            **dict.fromkeys(("unfreezing", "optimiser.layer_decay"), (learns, "a smaller frozen_stages")),
            "frozen_norm": (has_norm, "a backbone that has batch norm"),
            "normalisation": (backbone is None, "--weights none, since weights expect their own"),
            "optimiser.nesterov": (self.optimiser.name == "sgd", "optimiser.name=sgd"),
            "schedule.cuts": (self.schedule.shape == "steps", "schedule.shape=steps"),
            **dict.fromkeys(
                ("schedule.patience", "schedule.most_cuts", "schedule.stop"),
                (self.schedule.shape == "plateau", "schedule.shape=plateau"),
            ),
            "averaged_share": (not self.schedule.stop, "a run of known length: --epochs or --minutes"),
            **self._conditions(data),
        }
        return {key: need for key, (active, need) in conditions.items() if not active}

    def _conditions(self, data: TrainingData) -> dict[str, tuple[bool, str]]:
        """For a task's own keys: whether each is read, and what that needs."""
        return {}


@dataclass(frozen=True)
class Context:
    """What the choice of a model, and a built-in recipe, may depend on."""

    data: TrainingData
    hardware: Hardware
    overrides: Overrides
    minutes: float | None = None
    seed: int = 0
    prefer: Preference = "accuracy"
    deadline: Deadline = field(default_factory=lambda: Deadline(None))
    ranks: int = 1

    @property
    def on_cpu(self) -> bool:
        return self.hardware.device.type == "cpu"

    @property
    def open_ended(self) -> bool:
        """Whether the user gave neither minutes nor epochs."""
        return self.minutes is None and "epochs" not in self.overrides.values

    @property
    def network_setting(self) -> str | None:
        """The first key that the user set whose right value for one network is wrong for another."""
        return next((key for key in self.overrides.values if key.startswith(_FOR_ONE_NETWORK)), None)

    def setting[Value](self, key: str, default: Value) -> Value:
        """The user's value for a dotted key, for defaults that follow another setting."""
        value = self.overrides.values.get(key)
        return default if value is None else value
