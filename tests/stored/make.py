"""Writes the fixtures of the current format: `python -m tests.stored.make`. Those of a release never change.

A detector is too large to keep, so its card and its tensors' names and shapes are kept, and its values are
made from the names.
"""

import json
import shutil
import signal
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
from safetensors.numpy import save_file

import gridsight
from gridsight.core.card import FORMAT_VERSION, Card, Category
from gridsight.core.detector import DetectorSettings
from gridsight.core.resize import WholeImage
from gridsight.networks import build_for
from gridsight.training.checkpoint import Checkpointer
from gridsight.training.recipes.detector import DETECTOR
from tests.helpers import write_colours

RUN = {"model": "densenet_bc_10_4", "epochs": 30, "device": "cpu"}
IMAGE = np.random.RandomState(0).randint(256, size=(12, 16, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)


def answer(model, **options):
    return gridsight.load(model, precision="float32", device="cpu", **options).predict(IMAGE, threshold=0)


def write_detector(description, path):
    def values(name, shape):
        noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        spread = noise * np.sqrt(3 / np.prod(shape[1:])) if len(shape) > 1 else noise / 10
        return np.array(spread + (len(shape) == 1 and name.endswith(("weight", "var"))), np.float32)

    tensors = {name: values(name, shape) for name, shape in description["shapes"].items()}
    save_file(tensors, path, description["header"])
    return path


def describe_detector(settings, scratch):
    card = Card(
        architecture="rfcn_resnet18",
        detector=settings,
        classes=(Category("cat"), Category("개")),
        resize=WholeImage(96, 288),
        thresholds=(0.25, 0.5),
    )
    shapes = {name: list(tensor.shape) for name, tensor in build_for(card).state_dict().items()}
    description = {"header": card.to_metadata(), "shapes": shapes}
    found = answer(write_detector(description, scratch / "detector.safetensors"), engine="torch")
    return {**description, "best": found.to_json()["detections"][:3]}


def main(folder, scratch):
    folder.mkdir()
    data = write_colours(scratch / "colours", per_class=5)
    run = gridsight.train(data, out=folder / "finished", **RUN)
    for part_of_the_report in run.folder.glob("report*"):
        part_of_the_report.unlink()
    gridsight.export(run.folder, folder / "export.onnx")
    with mock.patch.object(
        Checkpointer, "save_if_due", side_effect=lambda _: signal.raise_signal(signal.SIGINT)
    ):
        try:
            gridsight.train(data, out=scratch / "stopped", **RUN)
        except gridsight.Interrupted as stop:
            shutil.copytree(stop.folder, folder / "stopped", ignore=shutil.ignore_patterns(".*"))
    expected = {
        "classifier": answer(run.folder).to_json()["top"],
        "fast": describe_detector(DETECTOR.detector, scratch),
        "paper": describe_detector(DetectorSettings(width=64), scratch),
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(__file__).with_name(f"format-{FORMAT_VERSION}"), Path(temporary))
