"""`gridsight train`."""

import json
import logging
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from gridsight.cli import options
from gridsight.core.errors import GridsightError, Interrupted
from gridsight.core.text import printable


def train(
    data: options.Data,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A catalog name; by default, chosen for the task.")
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="SOURCE|none", help="A model or .pth to start from; by default, published ones."),
    ] = None,
    recipe: Annotated[
        str, Option(metavar="NAME|FILE.toml", help="fast, paper, tutorial, or a file of changes to one.")
    ] = "fast",
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change one setting of the recipe. Repeatable."),
    ] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="Finish within this time.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the data.")] = None,
    size: Annotated[
        int | None, Option(metavar="PIXELS", help="A classifier's input side or a detector's short side.")
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", help="For the held-out split, the batches and new weights.")
    ] = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, a new folder in runs/.")] = None,
    resume: Annotated[
        bool,
        Option("--resume", help="Go on with this command's stopped run, in --out or the latest in runs/."),
    ] = False,
    images: options.Images = None,
    device: options.Device = "auto",
    devices: Annotated[
        int, Option(metavar="N", help="How many GPUs, or CPU processes, share each batch.")
    ] = 1,
    precision: options.Precision = "auto",
    as_json: options.Json = False,
) -> None:
    """Train a classifier or a detector, whichever the data is labelled for."""
    from gridsight.api import training
    from gridsight.cli.scores import print_scores

    follows = bool(training.torchrun_rank())
    if follows:
        logging.disable(logging.WARNING)
    try:
        run = training.train(
            data,
            model=model,
            weights=weights,
            recipe=recipe,
            settings=dict(map(_parse_change, changes or ())),
            minutes=minutes,
            epochs=epochs,
            size=size,
            seed=seed,
            out=out,
            resume=resume,
            images=images,
            device=device,
            devices=devices,
            precision=precision,
        )
    except Interrupted as stop:
        if not follows:
            added = ["--out", str(stop.folder)] * (out is None) + ["--resume"] * (not resume)
            launcher = (
                ["gridsight"] if training.torchrun_rank() is None else ["torchrun", "...", "-m", "gridsight"]
            )
            command = _typed(*launcher, *sys.argv[1:], *added)
            print(
                f"Stopped, and saved in {printable(str(stop.folder))}. To go on:\n{command}", file=sys.stderr
            )
        raise Exit(128 + stop.signal) from None
    if follows:
        return
    if as_json:
        print(json.dumps({"model": str(run.model_path), **run.validation.to_json()}))
        return
    print_scores(run.validation)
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
