"""The model card: everything about a model but its weights. Model files and exports both carry it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from gridsight.core.detector import DETECTOR_PREFIX, DetectorSettings
from gridsight.core.errors import GridsightError
from gridsight.core.resize import Resize, Square
from gridsight.core.settings import Compression, Count, Fraction, Positive, Settings

FORMAT_VERSION = 2
METADATA_KEY = "gridsight"

type TaskName = Literal["classification", "detection"]


def task_of(architecture: str) -> TaskName:
    return "detection" if architecture.startswith(DETECTOR_PREFIX) else "classification"


class Category(Settings, frozen=True, omit_defaults=True):
    """One class. A dataset's labels may use its name or its id."""

    name: str
    id: str | None = None


NO_CLASSES = (Category("no class"),)
"""In the card of a network that was published without a last layer. It gives only features."""


class Normalisation(Settings, frozen=True):
    """What is subtracted from RGB values in 0 to 1, and what they are then divided by."""

    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[Positive, Positive, Positive] = (0.229, 0.224, 0.225)


class Provenance(Settings, frozen=True, omit_defaults=True):
    """Where the weights came from. Sources are given by name, never by path."""

    weights: str | None = None
    dataset: str | None = None
    seed: int | None = None
    sample_share: Fraction = 1
    """Of the images, those that the run could afford."""
    steps: int | None = None
    validation: dict[str, float] = msgspec.field(default_factory=dict)
    optimised: tuple[str, ...] = ()
    """What `optimize` changed. Such an export need not have the layers that its architecture names."""
    temperature: Positive = 1
    """What a classifier's last layer has been divided by, to calibrate its scores."""
    seen: tuple[str, ...] = ()
    """Hashes of the images that the model learned from: an entry for each run, its ancestors' first."""

    @property
    def predates_hashes(self) -> bool:
        """Whether a format 1 run trained it. Then only the seed and the share tell what was held out."""
        return self.seed is not None and not self.seen


class Card(Settings, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    architecture: str
    """A catalog name."""
    compression: Compression | None = None
    """A DenseNet's, where it is not the one that its name implies."""
    detector: DetectorSettings | None = None
    classes: Annotated[tuple[Category, ...], Meta(min_length=1)]
    """In the order of the network's outputs."""
    multi_label: bool = False
    """Whether a classifier's scores are sigmoids, each class judged by itself, and not a softmax."""
    resize: Resize
    normalisation: Normalisation = Normalisation()
    thresholds: tuple[Fraction, ...] = ()
    """For each class, the lowest score that a detector or a multi-label classifier reports."""
    tile: Count | None = None
    """The short side of a detector's typical training image: the default tile for large images."""
    provenance: Provenance = Provenance()

    def __post_init__(self) -> None:
        detects = self.task == "detection"
        if detects != (self.detector is not None):
            raise ValueError(f"detector settings do not fit the architecture {self.architecture}")
        if detects == isinstance(self.resize, Square):
            raise ValueError(f"the kind of resize does not fit the architecture {self.architecture}")
        if len(self.thresholds) != (len(self.classes) if detects or self.multi_label else 0):
            raise ValueError(
                "detectors and multi-label classifiers have a threshold per class, and others none"
            )
        if len(set(self.names)) != len(self.classes):
            raise ValueError("class names are not unique")

    @property
    def task(self) -> TaskName:
        return task_of(self.architecture)

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.classes]

    def class_indices(self) -> dict[str, int]:
        """Each class's position, under its name and under its id."""
        by_id = {category.id: index for index, category in enumerate(self.classes) if category.id}
        return by_id | {name: index for index, name in enumerate(self.names)}

    def knows(self, names: Iterable[str]) -> bool:
        return self.class_indices().keys() >= set(names)

    def to_metadata(self) -> dict[str, str]:
        """The entry for a safetensors header or an ONNX model's metadata."""
        return {METADATA_KEY: msgspec.json.encode(replace(self, format=FORMAT_VERSION)).decode()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], file: Path) -> Self:
        if METADATA_KEY not in metadata:
            raise GridsightError(f"{file}: holds no model card, so it was not written by gridsight")
        return decode_versioned(metadata[METADATA_KEY], cls, file, "model card")


def decode_versioned[Stored](text: str | bytes, kind: type[Stored], file: Path, what: str) -> Stored:
    """Stored JSON that has a `format`. `what` names it in a message."""
    try:
        # The version is read alone first: a newer one may have fields that this release would reject.
        version = msgspec.json.decode(text, type=_Versioned).format
        if version > FORMAT_VERSION:
            raise GridsightError(
                f"{file}: has format {version}, newer than this release's {FORMAT_VERSION}; upgrade gridsight"
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise GridsightError(f"{file}: its {what} is damaged ({error})") from error


class _Versioned(msgspec.Struct):
    format: int
