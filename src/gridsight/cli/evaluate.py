"""`gridsight eval`."""

import json
from pathlib import Path
from typing import Any

import click

from gridsight.cli import options
from gridsight.core.text import printable


@options.command("eval runs/my-data my-data --report scores.html", takes="MODEL DATA")
@click.argument("model")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--split", metavar="NAME", help="By default test, else val, else all. val may be what `train` held out."
)
@options.classes
@options.background
@click.option(
    "--skip-unreadable", is_flag=True, help="Score the images that can be read, and count the others."
)
@click.option(
    "--report", type=options.PATH, metavar="FILE.html", help="Write a page of scores, curves and mistakes."
)
@options.images
@options.prediction_options
@options.as_json
def evaluate(report: Path | None, as_json: bool, **arguments: Any) -> None:
    """Score a model on labelled images that it has not learned from."""
    from gridsight.api import evaluate as api
    from gridsight.cli.scores import print_scores

    evaluation = api.evaluate(report=report, **arguments)
    if as_json:
        print(json.dumps(evaluation.to_json()))
    else:
        print_scores(evaluation)
        if report:
            print(printable(f"Report {report}"))
