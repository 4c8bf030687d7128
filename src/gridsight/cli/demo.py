"""`gridsight demo`."""

import json
from pathlib import Path

from gridsight.cli import options
from gridsight.cli.predict import describe
from gridsight.core.text import printable


@options.command("demo")
@options.out_folder
@options.device
@options.as_json
def demo(out: Path | None, device: str, as_json: bool) -> None:
    """Find objects in a photo and classify it, then train on drawn scenes. Needs no dataset."""
    from gridsight.api import demo as api

    shown = api.demo(out, device=device)
    if as_json:
        pictures = list(map(str, shown.pictures))
        both = shown.found.to_json() | shown.photo.to_json()
        print(json.dumps({**both, "metrics": shown.run.metrics, "pictures": pictures}))
        return
    print(f"The pretrained detector finds in the photo: {describe(shown.found)}")
    print(f"DenseNet-121 sees in the photo: {describe(shown.photo)}")
    print(
        f"The new detector scores AP50 {shown.run.metrics['ap50']:.2f} on scenes that it was not trained on."
    )
    print("Pictures to look at:", *(printable(str(picture)) for picture in shown.pictures), sep="\n  ")
    print("Next, with a photo of yours: gridsight predict rfcn PHOTO --draw out")
    print("Or with your own labelled images: gridsight train FOLDER --minutes 5")
