"""`export`: a model as one ONNX file."""

import os
from pathlib import Path

from gridsight.artifacts.export_cache import copy_export
from gridsight.artifacts.locating import locate
from gridsight.artifacts.model_file import EXPORT_SUFFIX
from gridsight.core.errors import GridsightError
from gridsight.core.files import require_writable


def export(model: str | os.PathLike[str], out: str | os.PathLike[str]) -> Path:
    """Write `model` to `out` in standard ONNX operators, with its card in the metadata."""
    path = export_path(out)
    copy_export(locate(model), path)
    return path


def export_path(out: str | os.PathLike[str]) -> Path:
    """`out`, once it is known that an export can go there."""
    path = Path(out)
    if path.suffix.lower() != EXPORT_SUFFIX:
        raise GridsightError(f"{path}: an export's name must end in {EXPORT_SUFFIX}")
    require_writable(path)
    return path
