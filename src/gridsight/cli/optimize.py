"""`gridsight optimize`."""

import json
from typing import Any

import click

from gridsight.cli import options
from gridsight.core.text import printable


@options.command("optimize runs/my-data my-data --out fast.onnx --max-drop 0.5", takes="MODEL DATA")
@click.argument("model")
@click.argument("data")
@options.out_file("FILE.onnx")
@click.option(
    "--max-drop",
    default=1.0,
    show_default=True,
    metavar="POINTS",
    help="The most that a metric may fall, in 0.01s.",
)
@click.option("--minutes", default=5.0, show_default=True, metavar="M", help="Finish within this time.")
@options.images
@options.device
@options.as_json
def optimize(as_json: bool, **arguments: Any) -> None:
    """Write the fastest CPU export that keeps a model's accuracy."""
    from gridsight.api import optimize as api
    from gridsight.cli.scores import print_comparison

    result = api.optimize(**arguments)
    if as_json:
        print(json.dumps(result.to_json()))
    elif result.changes:
        print_comparison(result)
        print(printable(f"Wrote {result.path}: {', '.join(result.changes)}"))
    else:
        print(printable(f"Nothing faster passed, so {result.path} is the plain export."))
        print("A larger --max-drop or more --minutes may find something.")
