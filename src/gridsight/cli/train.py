"""`gridsight train`."""

import json
import logging
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

import click

from gridsight.cli import options
from gridsight.core.errors import GridsightError, Interrupted
from gridsight.core.text import printable


@options.command(
    "train my-data --minutes 5", "train my-data --epochs 20 --set augmentation.flip=false", takes="DATA"
)
@click.argument("data", nargs=-1, required=True, metavar="DATA...")
@options.classes
@options.background
@click.option("--model", metavar="NAME", help="A catalog name or timm/NAME; by default, chosen for the data.")
@click.option(
    "--weights", metavar="SOURCE|none", help="A model or .pth to start from; by default, published ones."
)
@click.option(
    "--recipe",
    default="fast",
    metavar="NAME|FILE.toml",
    help="fast, paper, tutorial, or a file of changes to one.",
)
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change one setting. Repeatable.")
@options.prefer
@click.option("--minutes", type=float, metavar="M", help="Finish within this time.")
@click.option("--epochs", type=int, metavar="N", help="Passes over the data.")
@click.option(
    "--size", type=int, metavar="PIXELS", help="A classifier's input side or a detector's short side."
)
@click.option("--seed", default=0, metavar="N", help="For the batches and new weights.")
@options.out_folder
@click.option(
    "--resume", is_flag=True, help="Go on with this command's stopped run, in --out or the latest in runs/."
)
@options.images
@options.device
@click.option("--devices", default=1, metavar="N", help="How many GPUs, or CPU processes, share each batch.")
@options.precision
@click.option("--tensorboard", is_flag=True, help="Log the curves into the run folder as they grow.")
@options.as_json
def train(changes: tuple[str, ...], out: Path | None, resume: bool, as_json: bool, **arguments: Any) -> None:
    """Train a classifier or a detector, as the labels say."""
    from gridsight.api import train as api
    from gridsight.cli.scores import print_scores

    follows = bool(api.torchrun_rank())
    if follows:
        logging.disable(logging.WARNING)
    try:
        run = api.train(settings=dict(map(_parse_change, changes)), out=out, resume=resume, **arguments)
    except Interrupted as stop:
        if not follows:
            added = ["--out", str(stop.folder)] * (out is None) + ["--resume"] * (not resume)
            launcher = (
                ["gridsight"] if api.torchrun_rank() is None else ["torchrun", "...", "-m", "gridsight"]
            )
            command = _typed(*launcher, *sys.argv[1:], *added)
            print(
                f"Stopped, and saved in {printable(str(stop.folder))}. To go on:\n{command}", file=sys.stderr
            )
        sys.exit(128 + stop.signal)
    if follows:
        return
    if as_json:
        scores = run.validation.to_json()
        print(
            json.dumps({"model": str(run.model_path), **scores, "images_per_second": run.images_per_second})
        )
        return
    print_scores(run.validation)
    if run.images_per_second:
        print(f"It predicts {run.images_per_second:.0f} images a second on this machine.")
    print(printable(f"Saved {run.model_path}"))
    if run.report_path.exists():
        print(printable(f"Report {run.report_path}"))
    print("Next:", _typed("gridsight", "predict", str(run.folder), "IMAGES", "--draw", "drawn"))


def _typed(*words: str) -> str:
    """A command as this system's shell takes it."""
    return printable((subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(words))


def _parse_change(text: str) -> tuple[str, object]:
    """The value is read as TOML, so `3`, `true` and `[0.5, 2]` have their types; a bare word is text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise GridsightError(f"--set {text}: write it as KEY=VALUE")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()
