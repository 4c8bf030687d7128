"""Named tensors to and from a safetensors file that carries its checksum."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from gridsight.artifacts.checksums import verify_safetensors, write_safetensors
from gridsight.core.errors import GridsightError
from gridsight.core.files import replacing


def save_tensors(tensors: Mapping[str, Tensor], header: dict[str, str], path: Path) -> None:
    content = save({name: one.cpu().contiguous() for name, one in tensors.items()}, header)
    with replacing(path, durable=True) as scratch, scratch.open("wb") as file:
        write_safetensors(content, file)


def load_tensors(path: Path) -> dict[str, Tensor]:
    """A warm prediction never comes here. Its cache goes by the file's content, so a damaged file does."""
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise GridsightError(f"{path}: is damaged ({error}); copy it again") from error
    verify_safetensors(path)
    return tensors
