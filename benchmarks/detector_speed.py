"""R-FCN beside torchvision's Faster R-CNN, on one backbone and input size. See inference.py.

The networks alone, on decoded images. The peer's heads are untrained, which does not change its work.
"""

import time
from pathlib import Path

import numpy as np
from harness import PEERS, dataset, row, timed

import gridsight
from gridsight.data import scoring_data

IMAGES = 200


def against_faster_rcnn(run: Path, folder: Path) -> None:
    model, paths = gridsight.load(run, device="cpu"), scoring_data(dataset("bccd"), split="val").split.paths
    images = np.stack([model.card.resize.prepare(path).pixels for path in paths])
    np.save(folder / "images.npy", images)
    list(model.engine.run(images[:10]))
    started = time.monotonic()
    for _ in model.engine.run(images[number % len(images)] for number in range(IMAGES)):
        pass
    ours = IMAGES / (time.monotonic() - started)
    _, (theirs,) = timed(PEERS / "faster_rcnn_engines.py", folder / "images.npy")
    print(f"at {images.shape[2]} by {images.shape[1]} pixels")
    row("detector", "images/s", "R-FCN's lead")
    row("gridsight R-FCN", f"{ours:.1f}", "")
    for engine, speed in theirs.items():
        row(f"Faster R-CNN, {engine}", f"{speed:.1f}", f"{ours / speed:.1f}")
