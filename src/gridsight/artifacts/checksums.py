"""The SHA-256 that model files, checkpoints and exports carry, so that damage is not taken for weights.

A file without one, as all of format 1 are, passes.
"""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from gridsight.core.errors import GridsightError

if TYPE_CHECKING:
    import onnx

CHECKSUM_KEY = "gridsight.sha256"
_METADATA = "__metadata__"
_LENGTH_BYTES = 8
"""A safetensors file is its header's length, the header as JSON, and then the tensors' data."""


def write_safetensors(content: bytes, file: BinaryIO) -> None:
    """Write a safetensors file's `content` with its checksum. The same tensors always give the same bytes."""
    start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    header, data = json.loads(content[_LENGTH_BYTES:start]), memoryview(content)[start:]
    header.setdefault(_METADATA, {}).pop(CHECKSUM_KEY, None)
    checksum = hashlib.sha256(_canonical(header))
    checksum.update(data)
    header[_METADATA][CHECKSUM_KEY] = checksum.hexdigest()
    text = _canonical(header)
    text += b" " * (-len(text) % 8)  # Keeps the tensors aligned.
    file.writelines((len(text).to_bytes(_LENGTH_BYTES, "little"), text, data))


def verify_safetensors(path: Path) -> None:
    """For a file whose header safetensors has accepted."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little")))
        if stated := (header.get(_METADATA) or {}).pop(CHECKSUM_KEY, None):
            found = hashlib.file_digest(file, lambda: hashlib.sha256(_canonical(header)))
            _require(found.hexdigest() == stated, path)


def onnx_with_checksum(model: "onnx.ModelProto") -> bytes:
    """`model`, which has no checksum, serialised and followed by one, as its last metadata entry."""
    content: bytes = model.SerializeToString()
    return content + _onnx_entry(hashlib.sha256(content).hexdigest())


def verify_onnx(content: bytes, metadata: dict[str, str], path: Path) -> None:
    if stated := metadata.get(CHECKSUM_KEY):
        covered = memoryview(content)[: -len(_onnx_entry(stated))]
        _require(hashlib.sha256(covered).hexdigest() == stated, path)


def _onnx_entry(checksum: str) -> bytes:
    """Protobuf merges messages that follow one another."""
    import onnx

    return onnx.ModelProto(metadata_props=[{"key": CHECKSUM_KEY, "value": checksum}]).SerializeToString()


def _canonical(header: dict[str, Any]) -> bytes:
    """safetensors writes metadata in any order."""
    return json.dumps(header, sort_keys=True, separators=(",", ":")).encode()


def _require(intact: bool, path: Path) -> None:
    if not intact:
        raise GridsightError(
            f"{path}: is damaged (its checksum does not match); copy it again, "
            f"or if you edited it on purpose, remove `{CHECKSUM_KEY}` from its metadata"
        )
