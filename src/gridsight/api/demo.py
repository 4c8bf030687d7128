"""`demo`: both tasks from start to finish, with no dataset."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from gridsight.api.load import load
from gridsight.api.train import train
from gridsight.core.detector import PRETRAINED_DETECTOR
from gridsight.core.drawing import matplotlib_file
from gridsight.core.errors import GridsightError
from gridsight.core.files import create_folder, first_new, numbered_folders
from gridsight.core.results import Prediction
from gridsight.data.scenes import draw_scenes
from gridsight.training.run_folder import Run
from gridsight.writers.pictures import save_picture

log = logging.getLogger("gridsight")

_SCENES = {"train": 120, "val": 24}
_SCENES_SHOWN = 3


@dataclass(frozen=True)
class Demo:
    found: Prediction
    """The pretrained detector's objects in the photo."""
    photo: Prediction
    """DenseNet-121's classes for it."""
    run: Run
    pictures: list[Path]


def demo(out: str | os.PathLike[str] | None = None, *, device: str = "auto", minutes: float = 1) -> Demo:
    """Detect and classify in a photo, train on drawn scenes for `minutes`, and leave pictures in `out`."""
    folder = first_new(numbered_folders("demo", Path())) if out is None else Path(out)
    scenes, pictures, run_folder = (folder / name for name in ("scenes", "pictures", "detector"))
    if taken := [path for path in (scenes, pictures, run_folder) if path.exists()]:
        raise GridsightError(f"{taken[0]}: already exists; choose another --out, or remove it first")
    log.info("Finding objects in a photo, and classifying it")
    portrait = matplotlib_file("sample_data/grace_hopper.jpg")  # In the public domain, from the US Navy.
    found, photo = (
        load(name, device=device).predict(portrait) for name in (PRETRAINED_DETECTOR, "densenet121")
    )

    log.info("Drawing scenes, and training a detector on them")
    create_folder(scenes)
    draw_scenes(scenes, _SCENES)
    run = train(scenes, minutes=minutes, out=run_folder, device=device)
    shapes = load(run.model_path, device=device).predict(sorted((scenes / "val").iterdir())[:_SCENES_SHOWN])

    drawn = {pictures / "objects.jpg": found, pictures / "photo.jpg": photo}
    drawn.update((pictures / f"scene-{number}.png", result) for number, result in enumerate(shapes, start=1))
    for path, result in drawn.items():
        save_picture(result.draw(), path)
    return Demo(found, photo, run, list(drawn))
