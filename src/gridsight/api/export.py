"""`export`: a model as one ONNX file."""

import os
from pathlib import Path

from gridsight.artifacts.export_cache import copy_export
from gridsight.artifacts.locate import locate
from gridsight.artifacts.model_file import EXPORT, EXPORT_SUFFIX
from gridsight.core.files import output_path


def export(model: str | os.PathLike[str], out: str | os.PathLike[str]) -> Path:
    """Write `model` to `out` in standard ONNX operators, with its card in the metadata."""
    path = export_path(out)
    copy_export(locate(model), path)
    return path


def export_path(out: str | os.PathLike[str]) -> Path:
    """`out`, once it is known that an export can go there."""
    EXPORT.check(path := output_path(out, EXPORT_SUFFIX, "an export"))
    return path
