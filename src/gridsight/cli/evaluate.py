"""`gridsight eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gridsight.cli import options
from gridsight.core.text import printable


def evaluate(
    model: options.Model,
    data: options.Data,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default test, else val, else all.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page of scores, curves and mistakes.")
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
        report=report,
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
        if report:
            print(printable(f"Report {report}"))
