"""Datasets of other kinds than the real ones at hand, made from those or drawn."""

import csv
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from public_data import public

from gridsight.core.drawing import matplotlib_file
from gridsight.core.geometry import areas
from gridsight.data import read_dataset

COUNTS = {"train": 160, "val": 40}

Labelled = tuple[Image.Image, list[tuple[str, np.ndarray]]]


def close_ups(folder: Path) -> Path:
    """One class that fills the image: aquarium's largest animals, each cut out with a small margin."""
    splits, random = read_dataset(public("aquarium")).splits, np.random.default_rng(0)

    def close_up(split: str, number: int) -> Labelled:
        row = np.argsort(-splits[split].box_sides())[number]
        sample, box = splits[split][int(splits[split].owners()[row])], splits[split].boxes[row]
        image = Image.open(sample.path)
        margins = random.uniform(0, 0.3, 4) * np.tile(box[2:] - box[:2], 2) * (-1, -1, 1, 1)
        window = (box + margins).clip(0, image.size * 2).round()
        scale = 500 / (window[2:] - window[:2]).max()
        size = ((window[2:] - window[:2]) * scale).round().astype(int)
        boxes = ((sample.boxes - np.tile(window[:2], 2)) * scale).clip(0, np.tile(size, 2))
        large = boxes[areas(boxes) > 0.3 * size.prod()]
        return image.resize(tuple(size), box=tuple(window)), [("animal", corners) for corners in large]

    return _write(folder, close_up)


def look_alikes(folder: Path) -> Path:
    """Twelve classes in 2,048-pixel photos: tiles of three kinds of flower, each with one of four stripes."""
    random = np.random.default_rng(0)
    backdrops = sorted((public("photos") / "images").iterdir())
    kinds = ("daisy", "dandelion", "sunflowers")
    flowers = {
        key: sorted(public("flowers").joinpath(*key).iterdir()) for key in itertools.product(COUNTS, kinds)
    }

    def board(split: str, number: int) -> Labelled:
        image = Image.open(backdrops[number + 300 * (split == "val")]).convert("RGB").resize((2048, 1536))
        objects = []
        for cell in random.choice(35, 12, replace=False):
            kind, stripe, side = random.choice(kinds), random.integers(4), int(random.integers(110, 230))
            tile = Image.open(random.choice(flowers[split, kind])).convert("RGB").resize((side, side))
            tile.paste(("red", "orange", "brown", "purple")[stripe], (0, 0, side, side // 8))
            corner = np.array(divmod(cell, 5)) * 290 + random.integers(290 - side, size=2)
            image.paste(tile.rotate(90 * random.integers(4)), tuple(corner))
            objects.append((f"{kind} {stripe}", np.concatenate((corner, corner + side))))
        return image, objects

    return _write(folder, board)


def _write(folder: Path, make: Callable[[str, int], Labelled]) -> Path:
    rows = [["filename", "split", "class", "xmin", "ymin", "xmax", "ymax"]]
    folder.mkdir(parents=True, exist_ok=True)
    for split, count in COUNTS.items():
        for number in range(count):
            image, objects = make(split, number)
            image.save(folder / f"{split}{number}.jpg", quality=90)
            rows += [
                [f"{split}{number}.jpg", split, label, *(f"{at:.1f}" for at in box)] for label, box in objects
            ]
    with (folder / "boxes.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


def letters(folder: Path) -> Path:
    """A classification set unlike ImageNet: one tilted letter among random strokes, in greys."""
    random = np.random.default_rng(0)
    faces = ("Sans", "Sans-Bold", "Serif", "Serif-Italic", "SansMono")
    fonts = [matplotlib_file(f"fonts/ttf/DejaVu{face}.ttf") for face in faces]
    for split, count in (("train", 60), ("val", 50)):
        for letter, number in itertools.product("AHMOTUVWXY", range(count)):
            image = Image.new("L", (256, 256), int(random.integers(90)))
            pen = ImageDraw.Draw(image)
            for ends in random.integers(256, size=(25, 4)).tolist():
                pen.line(ends, int(random.integers(100, 256)), int(random.integers(1, 5)))
            font = ImageFont.truetype(random.choice(fonts), int(random.integers(45, 90)))
            pen.text(
                tuple(random.integers(95, 161, 2).tolist()),
                letter,
                int(random.integers(150, 256)),
                font,
                "mm",
            )
            (folder / split / letter).mkdir(parents=True, exist_ok=True)
            image.rotate(random.uniform(-35, 35), Image.Resampling.BILINEAR).save(
                folder / split / letter / f"{number}.png"
            )
    return folder


SYNTHETIC = {"letters": letters, "close-ups": close_ups, "look-alikes": look_alikes}
