"""`gridsight export`."""

import json
from pathlib import Path

import click

from gridsight.cli import options


@options.command("export runs/my-data --out model.onnx", takes="MODEL")
@click.argument("model")
@options.out_file("FILE.onnx")
@options.as_json
def export(model: str, out: Path, as_json: bool) -> None:
    """Write a model as one ONNX file that any runtime can run."""
    from gridsight.api import export as api

    path = api.export(model, out)
    print(
        json.dumps({"export": str(path)}) if as_json else f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)"
    )
