"""`gridsight eval`."""

import json
from typing import Annotated

import typer

from gridsight.cli import options


def evaluate(
    model: options.Model,
    data: options.Data,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default test, else val, else all.")
    ] = None,
    images: options.Images = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    as_json: options.Json = False,
) -> None:
    """Score a model on labelled images."""
    from gridsight.api import evaluating, loading
    from gridsight.cli.scores import print_scores

    loaded = loading.load(model, device=device, engine=engine, precision=precision)
    evaluation = evaluating.evaluate(loaded, data, split=split, images=images)
    if as_json:
        print(json.dumps(evaluation.to_json()))
    else:
        print_scores(evaluation)
