"""Weights on Hugging Face: timm's ImageNet networks, and gridsight model files that people have uploaded."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path

import msgspec

from gridsight.artifacts.model_file import MODEL_FILE, StoredModel, read_model_file
from gridsight.core.card import Card, Category, Normalisation, Provenance
from gridsight.core.errors import GridsightError
from gridsight.core.model_names import PUBLISHED
from gridsight.core.resize import Interpolation, Square
from gridsight.core.telemetry import silent_hub
from gridsight.inference.cache import content_digest

log = logging.getLogger("gridsight")

_PINNED = {
    "facebook/detr-resnet-50": "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    "timm/densenet121.ra_in1k": "eae900d8ae5b3716efa7f443fcc692aeb5a7f01f72581835c03c8c495f9eda10",
    "timm/densenet121.tv_in1k": "c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
    "timm/resnet18.a1_in1k": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "timm/resnet18.tv_in1k": "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    "timm/resnet50.a1_in1k": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    "timm/resnet50.tv_in1k": "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    "timm/vgg16.tv_in1k": "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
}
"""The SHA-256 of the weights that gridsight is tested with, which include all of its defaults."""


class _Stopwatch(threading.local):
    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds += time.monotonic() - started


_download_clock = _Stopwatch()


def seconds_spent_downloading() -> float:
    """This thread's total so far, which a time budget does not count."""
    return _download_clock.seconds


class _TimmPreprocessing(msgspec.Struct):
    input_size: tuple[int, int, int]
    interpolation: Interpolation
    crop_pct: float
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class _TimmConfig(msgspec.Struct):
    architecture: str
    num_classes: int
    pretrained_cfg: _TimmPreprocessing
    label_names: list[str] | None = None


def imagenet_classes() -> tuple[Category, ...]:
    """ImageNet's 1,000 classes in output order, each with its WordNet id and first WordNet name."""
    table = resources.files(__package__).joinpath("imagenet_classes.tsv").read_text("utf-8")
    return tuple(
        Category(name, wordnet_id) for wordnet_id, name in (row.split("\t") for row in table.splitlines())
    )


def from_hub(repository: str) -> StoredModel:
    """The model in a Hugging Face repository. Once downloaded, it opens without the network."""
    config = _fetch(repository, "config.json")
    # Read first, so that a network we cannot run is refused before its weights are downloaded.
    card = _timm_card(repository, config) if config else None
    weights = weights_file(repository)
    return (
        StoredModel(weights, card, repository, foreign=True) if card else read_model_file(weights, repository)
    )


def weights_file(repository: str) -> Path:
    weights = _fetch(repository, MODEL_FILE)
    if weights is None:
        raise GridsightError(f"{repository}: has no {MODEL_FILE} on Hugging Face")
    # Hugging Face's cache names each large file by the SHA-256 that the hub stated for it.
    expected = _PINNED.get(repository, weights.resolve().name)
    if re.fullmatch("[0-9a-f]{64}", expected) and content_digest(weights) != expected:
        raise GridsightError(
            f"{weights.resolve()}: does not have the SHA-256 of {repository}; delete it, and try again"
        )
    return weights


def _timm_card(repository: str, config_file: Path) -> Card:
    try:
        config = msgspec.json.decode(config_file.read_bytes(), type=_TimmConfig)
    except msgspec.DecodeError as error:
        raise GridsightError(f"{repository}: is not a timm or gridsight model ({error})") from error
    if config.architecture not in PUBLISHED:
        raise GridsightError(f"{repository}: is a {config.architecture}, which gridsight does not implement")
    if config.label_names:
        classes = tuple(Category(name) for name in config.label_names)
    elif config.num_classes == 1000:
        classes = imagenet_classes()
    else:
        classes = tuple(Category(str(index)) for index in range(config.num_classes))
    if not classes or len(set(classes)) != config.num_classes:
        raise GridsightError(f"{repository}: does not give each of its classes a name of its own")
    wanted = config.pretrained_cfg
    size = wanted.input_size[-1]
    return Card(
        architecture=config.architecture,
        classes=classes,
        resize=Square(size, int(size / wanted.crop_pct), wanted.interpolation),
        normalisation=Normalisation(wanted.mean, wanted.std),
        provenance=Provenance(weights=repository),
    )


def _fetch(repository: str, name: str) -> Path | None:
    """A file's place in Hugging Face's cache, downloaded if need be; None if the repository lacks it."""
    from huggingface_hub import constants

    # The cache's documented layout. Importing the client to ask it would take a sixth of a prediction.
    home = Path(constants.HF_HUB_CACHE, "--".join(("models", *repository.split("/"))))
    with suppress(OSError):
        if (known := home / "snapshots" / (home / "refs" / "main").read_text() / name).is_file():
            return known
    return _ask_hub(repository, name)


def _ask_hub(repository: str, name: str) -> Path | None:
    from huggingface_hub import (
        errors,
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    try:
        cached = try_to_load_from_cache(repository, name)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        with silent_hub(), _download_clock.running():
            # Asked once by itself first: a download would retry an unreachable hub for half a minute.
            with suppress(errors.RemoteEntryNotFoundError):
                get_hf_file_metadata(hf_hub_url(repository, name))
            if name == MODEL_FILE:
                log.info("Downloading %s from Hugging Face", repository)
            return Path(hf_hub_download(repository, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.RepositoryNotFoundError as error:
        raise GridsightError(
            f"{repository}: no such file, and no such public model on Hugging Face"
        ) from error
    except Exception as error:  # The client lets each transport's own errors through.
        cause = str(error.__cause__ or error).strip().split("\n")[0] or type(error).__name__
        raise GridsightError(f"{repository}: cannot be downloaded from Hugging Face ({cause})") from error
