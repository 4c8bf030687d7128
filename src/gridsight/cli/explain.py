"""`gridsight explain`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gridsight.cli import options
from gridsight.core.text import printable


def explain(
    model: options.Model,
    out: Annotated[Path, typer.Option(metavar="FILE.png", help="The picture to write.")],
    image: Annotated[
        Path | None,
        typer.Argument(metavar="[IMAGE]", help="Without one, a DenseNet's feature reuse is drawn."),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The class to explain; by default, the best.")
    ] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Draw where a classifier looks, or how a detector votes."""
    from gridsight.api import explaining

    explaining.explain(model, image, out=out, label=label, device=device)
    print(json.dumps({"picture": str(out)}) if as_json else printable(f"Wrote {out}"))
