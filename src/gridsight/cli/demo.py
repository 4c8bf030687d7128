"""`gridsight demo`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from gridsight.cli import options
from gridsight.cli.predict import describe
from gridsight.core.text import printable


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder in runs/.")
    ] = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Classify a photo, then train a detector on drawn scenes. Needs no dataset."""
    from gridsight.api import demo as api

    shown = api.demo(out, device=device)
    if as_json:
        pictures = list(map(str, shown.pictures))
        print(json.dumps({**shown.photo.to_json(), "metrics": shown.run.metrics, "pictures": pictures}))
        return
    print(f"DenseNet-121 sees in the photo: {describe(shown.photo)}")
    print(f"The detector scores AP50 {shown.run.metrics['ap50']:.2f} on scenes that it was not trained on.")
    print("Pictures to look at:", *(printable(str(picture)) for picture in shown.pictures), sep="\n  ")
    print("Next, with your own labelled images: gridsight train FOLDER --minutes 5")
