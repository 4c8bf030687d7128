"""From each benchmark's official files to `train`, `val` and `test` folders, split as the papers split it."""

import importlib.util
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torchvision import datasets

from gridsight.core.errors import GridsightError

# The DenseNet paper's validation sets. It does not say which images, so they are drawn with a fixed seed.
CIFAR_HELD_OUT, SVHN_HELD_OUT = 5000, 6000

_VOC_PARTS = {
    "voc2007": {"train": [("2007", "trainval")], "test": [("2007", "test")]},
    "voc2012": {"train": [("2012", "train")], "val": [("2012", "val")]},
    "voc07+12": {"train": [("2007", "trainval"), ("2012", "trainval")], "test": [("2007", "test")]},
    "voc07++12": {"train": [("2007", "trainval"), ("2007", "test"), ("2012", "trainval")]},
}


def lay_out(name: str, archives: Path, folder: Path) -> None:
    """torchvision downloads to `archives`, or finds the files there, and checks them by hash."""
    if name in _VOC_PARTS:
        _voc(_VOC_PARTS[name], archives, folder)
    elif name == "svhn":
        if importlib.util.find_spec("scipy") is None:
            raise GridsightError("svhn: its files need the `svhn` extra: pip install 'gridsight[svhn]'")
        train, extra, test = (
            datasets.SVHN(archives, part, download=True) for part in ("train", "extra", "test")
        )
        _class_folders([train, extra], test, list(map(str, range(10))), SVHN_HELD_OUT, folder)
    else:
        cifar = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
        train, test = (cifar(archives, train=part, download=True) for part in (True, False))
        _class_folders([train], test, train.classes, CIFAR_HELD_OUT, folder)


def _class_folders(trains: Sequence[Any], test: Any, classes: Sequence[str], held: int, folder: Path) -> None:
    # RandomState's stream is frozen, so every NumPy release draws the same images.
    ranks = np.random.RandomState(0).permutation(sum(map(len, trains)))
    splits = [*("val" if rank < held else "train" for rank in ranks), *["test"] * len(test)]
    for number, (split, (image, label)) in enumerate(
        zip(splits, itertools.chain(*trains, test), strict=True)
    ):
        home = folder / split / classes[label]
        home.mkdir(parents=True, exist_ok=True)
        image.save(home / f"{number}.png", compress_level=1)


def _voc(parts: dict[str, list[tuple[str, str]]], archives: Path, folder: Path) -> None:
    for split, sources in parts.items():
        (folder / split).mkdir(parents=True)
        for year, image_set in sources:
            voc = datasets.VOCDetection(archives, year, image_set, download=True)
            for file in map(Path, (*voc.images, *voc.annotations)):
                file.rename(folder / split / file.name)
    shutil.rmtree(archives / "VOCdevkit")
