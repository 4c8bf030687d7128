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
    as_json: options.Json = False,
) -> None:
    """Draw how much each layer of a DenseNet draws on each earlier one."""
    from gridsight.api import explaining

    explaining.explain(model, out=out)
    print(json.dumps({"picture": str(out)}) if as_json else printable(f"Wrote {out}"))
