"""Reading the card of a model file or an export, which needs no torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError, safe_open

from gridsight.artifacts.checksums import onnx_with_checksum, verify_onnx
from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.core.files import Output
from gridsight.inference.cache import entry_for, find, optional, store

if TYPE_CHECKING:
    import onnx

MODEL_FILE = "model.safetensors"
EXPORT_SUFFIX = ".onnx"


@dataclass(frozen=True)
class StoredModel:
    """A model on disk whose weights have not been loaded."""

    path: Path
    card: Card
    name: str
    """A hub id or a file's name without its folder: safe to put in another model's card."""
    foreign: bool = False
    """Its tensors have timm's names, not ours."""

    @property
    def is_export(self) -> bool:
        return self.path.suffix.lower() == EXPORT_SUFFIX

    def require_weights(self) -> None:
        if self.is_export:
            raise GridsightError(
                f"{self.path}: is an export, but this needs the model file that it was made from"
            )


def read_model_file(path: Path, name: str | None = None) -> StoredModel:
    return StoredModel(path, Card.from_metadata(safetensors_metadata(path), path), name or path.name)


def safetensors_metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, framework="numpy") as file:
            return file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise GridsightError(
            f"{path}: is not a model file, or is damaged ({error}); copy it again, or name another"
        ) from error


def read_export(path: Path) -> StoredModel:
    """The metadata comes after the weights, and checking those is slow, so the cache keeps a copy."""
    try:
        slot = entry_for(path) / "metadata.json"
    except OSError as error:
        raise GridsightError(f"{path}: {error.strerror}") from error
    with optional():
        if copy := find(slot):
            return StoredModel(path, Card.from_metadata(json.loads(copy.read_text()), path), path.name)
    import onnx
    from google.protobuf.message import DecodeError

    try:
        entries = onnx.ModelProto.FromString(content := path.read_bytes()).metadata_props
    except (DecodeError, OSError) as error:
        raise GridsightError(
            f"{path}: is not an ONNX file, or is damaged; copy or export it again"
        ) from error
    metadata = {entry.key: str(entry.value) for entry in entries}
    card = Card.from_metadata(metadata, path)
    verify_onnx(content, metadata, path)
    with optional():
        store(slot, lambda scratch: scratch.write_text(json.dumps(metadata)))
    return StoredModel(path, card, path.name)


def export_content(model: "onnx.ModelProto", card: Card) -> bytes:
    """`model` as the bytes of an export. Its metadata becomes `card`, and a checksum follows."""
    from onnx.helper import set_model_props

    set_model_props(model, card.to_metadata())
    return onnx_with_checksum(model)


def _is_export(path: Path) -> bool:
    try:
        read_export(path)
    except GridsightError:
        return False
    return True


EXPORT = Output("an export by gridsight", _is_export)
