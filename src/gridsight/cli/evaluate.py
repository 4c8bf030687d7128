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
    views: options.Views = "center",
    scales: options.Scales = None,
    ensemble: options.Ensemble = None,
    device: options.Device = "auto",
    engine: options.Engine = "auto",
    precision: options.Precision = "auto",
    as_json: options.Json = False,
) -> None:
    """Score a model on labelled images."""
    from gridsight.api import evaluating
    from gridsight.cli.scores import print_scores

    evaluation = evaluating.evaluate(
        model,
        data,
        split=split,
        images=images,
        views=views,
        scales=options.parse_scales(scales),
        ensemble=ensemble or (),
        device=device,
        engine=engine,
        precision=precision,
    )
    if as_json:
        print(json.dumps(evaluation.to_json()))
    else:
        print_scores(evaluation)
