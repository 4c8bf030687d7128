"""`gridsight export`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gridsight.cli import options


def export(
    model: options.Model,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    as_json: options.Json = False,
) -> None:
    """Write a model as one ONNX file that any runtime can run."""
    from gridsight.api import exporting

    path = exporting.export(model, out)
    print(
        json.dumps({"export": str(path)}) if as_json else f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)"
    )
