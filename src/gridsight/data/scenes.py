"""A detection dataset that needs no download: coloured shapes on cloudy backgrounds."""

import colorsys
import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from gridsight.core.geometry import pairwise_iou

SCENE_SIZE = (480, 360)
_MOST_SHAPES = 7
_RADII = (20, 56)

# Each outline's distance from its centre, at evenly spaced angles.
_OUTLINES = {"circle": [1.0] * 48, "square": [1.0] * 4, "star": [1.0, 0.45] * 5, "triangle": [1.0] * 3}


def draw_scenes(folder: Path, counts: Mapping[str, int], seed: int = 0) -> None:
    """Write `counts[split]` images to `folder/split`, and their boxes to `folder/boxes.csv`."""
    random = np.random.default_rng(seed)
    rows = [["filename", "split", "class", "xmin", "ymin", "xmax", "ymax"]]
    for split, count in counts.items():
        (folder / split).mkdir(parents=True)
        for number in range(count):
            name = f"{split}/{number:03}.jpg"
            image, objects = draw_scene(random)
            image.save(folder / name, quality=92)
            rows += [[name, split, label, *(f"{corner:.1f}" for corner in box)] for label, box in objects]
    with (folder / "boxes.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def draw_scene(random: Generator) -> tuple[Image.Image, list[tuple[str, list[float]]]]:
    """An image, with each shape's name and box."""
    clouds = random.integers(30, 110, (4, 5, 3), dtype=np.uint8)
    image = Image.fromarray(clouds).resize(SCENE_SIZE, Image.Resampling.BICUBIC)
    objects: list[tuple[str, list[float]]] = []
    for label in random.choice(list(_OUTLINES), _MOST_SHAPES).tolist():
        radius = random.uniform(*_RADII)
        centre = random.uniform(radius, np.subtract(SCENE_SIZE, radius))
        angles = random.uniform(0, 2 * np.pi) + np.linspace(
            0, 2 * np.pi, len(_OUTLINES[label]), endpoint=False
        )
        points = centre + (radius * np.array(_OUTLINES[label]) * (np.cos(angles), np.sin(angles))).T
        box = np.concatenate((points.min(axis=0), points.max(axis=0)))
        if objects and pairwise_iou(box[None], np.array([other for _, other in objects])).any():
            continue
        colour = tuple(round(255 * value) for value in colorsys.hsv_to_rgb(random.random(), 0.55, 0.95))
        ImageDraw.Draw(image).polygon(points.ravel().tolist(), fill=colour)
        objects.append((label, box.tolist()))
    return image, objects
