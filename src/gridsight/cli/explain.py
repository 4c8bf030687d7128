"""`gridsight explain`."""

import json
from pathlib import Path

import click

from gridsight.cli import options
from gridsight.core.text import printable


@options.command(
    "explain runs/my-data photo.jpg --out why.png", "explain densenet121 --out reuse.png", takes="MODEL"
)
@click.argument("model")
@click.argument("image", type=options.PATH, required=False)
@options.out_file("FILE.png")
@click.option("--label", metavar="NAME", help="The class to explain; by default, the best.")
@options.device
@options.as_json
def explain(model: str, image: Path | None, out: Path, label: str | None, device: str, as_json: bool) -> None:
    """Draw where a classifier looks, or how a detector votes.

    With no IMAGE, draw how much each layer of a DenseNet draws on each earlier one.
    """
    from gridsight.api import explain as api

    api.explain(model, image, out=out, label=label, device=device)
    print(json.dumps({"picture": str(out)}) if as_json else printable(f"Wrote {out}"))
