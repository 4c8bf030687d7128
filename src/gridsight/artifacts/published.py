"""Weights on Hugging Face: timm's ImageNet networks, and gridsight model files that people have uploaded."""

from importlib import resources
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gridsight.artifacts.hub import fetch, weights_file
from gridsight.artifacts.model_file import StoredModel, read_model_file
from gridsight.core.card import NO_CLASSES, Card, Category, Normalisation, Provenance
from gridsight.core.errors import GridsightError
from gridsight.core.model_names import PUBLISHED, TIMM_PREFIX, is_timm
from gridsight.core.resize import Interpolation, Square


class _TimmPreprocessing(msgspec.Struct):
    input_size: tuple[int, int, int]
    interpolation: Interpolation
    crop_pct: float
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    crop_mode: str = "center"


class _TimmConfig(msgspec.Struct):
    architecture: str
    num_classes: int
    pretrained_cfg: _TimmPreprocessing
    label_names: list[str] | None = None
    model_args: dict[str, object] | None = None


def imagenet_classes() -> tuple[Category, ...]:
    """ImageNet's 1,000 classes in output order, each with its WordNet id and first WordNet name."""
    table = resources.files(__package__).joinpath("imagenet_classes.tsv").read_text("utf-8")
    return tuple(
        Category(name, wordnet_id) for wordnet_id, name in (row.split("\t") for row in table.splitlines())
    )


def from_hub(repository: str) -> StoredModel:
    """The model in a Hugging Face repository. Once downloaded, it opens without the network."""
    config = fetch(repository, "config.json")
    # Read first, so that a network we cannot run is refused before its weights are downloaded.
    card = _timm_card(repository, config) if config else None
    weights = weights_file(repository)
    return (
        StoredModel(weights, card, repository, foreign=True) if card else read_model_file(weights, repository)
    )


def _timm_card(repository: str, config_file: Path) -> Card:
    try:
        config = msgspec.json.decode(config_file.read_bytes(), type=_TimmConfig)
    except msgspec.DecodeError as error:
        raise GridsightError(
            f"{repository}: is not a timm or gridsight model ({error}); choose another"
        ) from error
    architecture = (
        config.architecture if config.architecture in PUBLISHED else TIMM_PREFIX + config.architecture
    )
    if config.model_args or not (architecture in PUBLISHED or is_timm(architecture)):
        raise GridsightError(
            f"{repository}: is not one of timm's networks as timm defines it; choose another"
        )
    classes: tuple[Category, ...]
    if not config.num_classes:
        classes = NO_CLASSES
    elif config.label_names:
        classes = tuple(Category(name) for name in config.label_names)
    elif config.num_classes == 1000:
        classes = imagenet_classes()
    else:
        classes = tuple(Category(str(index)) for index in range(config.num_classes))
    if not classes or len(set(classes)) != (config.num_classes or 1):
        raise GridsightError(
            f"{repository}: does not give each of its classes a name of its own; choose another"
        )
    wanted = config.pretrained_cfg
    size = wanted.input_size[-1]
    resize = Square(size, max(size, int(size / wanted.crop_pct)), wanted.interpolation)
    return Card(
        architecture=architecture,
        classes=classes,
        resize=replace(resize, fit="stretch") if wanted.crop_mode == "squash" else resize,
        normalisation=Normalisation(wanted.mean, wanted.std),
        provenance=Provenance(weights=repository),
    )
