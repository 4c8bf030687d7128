"""From whatever a user calls a model to the model on disk."""

import os
import re

from gridsight.artifacts.hub import weights_file
from gridsight.artifacts.model_file import (
    EXPORT_SUFFIX,
    MODEL_FILE,
    StoredModel,
    read_export,
    read_model_file,
)
from gridsight.artifacts.published import from_hub
from gridsight.artifacts.slim_file import RFCN_FILE
from gridsight.core.card import NO_CLASSES, Card, Provenance
from gridsight.core.detector import PRETRAINED_DETECTOR
from gridsight.core.errors import GridsightError, suggestion
from gridsight.core.files import expanded
from gridsight.core.model_names import DINOV2, PUBLISHED, TIMM_PREFIX, in_catalog, is_timm, require_in_catalog
from gridsight.core.resize import Square

CHECKPOINT_SUFFIXES = (".pth", ".pt", ".bin")
_FILE_SUFFIXES = (".safetensors", EXPORT_SUFFIX, *CHECKPOINT_SUFFIXES)
_DEFAULT_TAG = "tv_in1k"
_DINOV2_REPOSITORY = "facebook/dinov2-small"


def locate(model: str | os.PathLike[str]) -> StoredModel:
    """Find a catalog name, a Hugging Face id, a model file, a run folder or an export."""
    text, path = os.fspath(model), expanded(model)
    if (path / MODEL_FILE).is_file():
        return read_model_file(path / MODEL_FILE)
    if path.is_file():
        if path.suffix.lower() in CHECKPOINT_SUFFIXES:
            raise GridsightError(
                f"{path}: names no classes or preprocessing; start from it with `train --weights`"
            )
        return read_export(path) if path.suffix.lower() == EXPORT_SUFFIX else read_model_file(path)
    if isinstance(model, str) and not text.lower().endswith(_FILE_SUFFIXES):
        if text == PRETRAINED_DETECTOR:
            return read_model_file(RFCN_FILE, text)
        name, _, tag = text.partition(".")
        if re.fullmatch(r"\w[\w.-]*", text) and (in_catalog(name) or not path.exists()):
            return _from_catalog(name, tag)
        if text == _DINOV2_REPOSITORY:
            return _from_catalog(DINOV2, "")
        if is_timm(name) and not path.exists():
            return from_hub(text if tag else _default_repository(name))
        # A mistyped path must not be sent to the hub, and `runs/name` has the form of an id.
        if (
            re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text)
            and not path.parent.exists()
            and path.parts[0] != "runs"
        ):
            return from_hub(text)
    cause = f"holds no {MODEL_FILE}" if path.is_dir() else "no such file or folder"
    raise GridsightError(f"{text}: {cause}; name a run's folder, a model file or one of `gridsight models`")


def _from_catalog(name: str, tag: str) -> StoredModel:
    require_in_catalog(name)
    if name == DINOV2:
        if tag:
            raise GridsightError(f"{name}.{tag}: has one set of weights; leave the tag out")
        provenance = Provenance(weights=_DINOV2_REPOSITORY)
        card = Card(
            architecture=name, classes=NO_CLASSES, resize=Square(224, 256, "bicubic"), provenance=provenance
        )
        return StoredModel(weights_file(_DINOV2_REPOSITORY), card, _DINOV2_REPOSITORY, foreign=True)
    if name not in PUBLISHED:
        raise GridsightError(
            f"{name}: has no published weights; train it with `gridsight train DATA --model {name}`"
        )
    return from_hub(f"timm/{name}.{tag or _DEFAULT_TAG}")


def _default_repository(name: str) -> str:
    import timm

    own = name.removeprefix(TIMM_PREFIX)
    settings = timm.get_pretrained_cfg(own) if timm.is_model(own) else None
    if settings is None or not settings.hf_hub_id:
        close = suggestion(own, timm.list_models())
        raise GridsightError(
            f"{name}: timm has published no such weights.{close} To train from scratch, add --weights none."
        )
    return str(settings.hf_hub_id)
