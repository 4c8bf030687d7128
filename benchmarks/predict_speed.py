"""From files to answers with warm caches, beside timm and a hand-written pipeline. See inference.py."""

import statistics
import time
from pathlib import Path

import numpy as np
from harness import GRIDSIGHT, PEERS, dataset, row, timed
from PIL import Image

import gridsight
from gridsight.artifacts.locate import locate
from gridsight.core.threads import map_ahead
from gridsight.data import read_dataset

THROUGH_THE_API = """
import sys, gridsight
for result in gridsight.load(sys.argv[1]).predict(sys.argv[2:]):
    print(result.indices[0])
"""
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""
REPEATS_OF_ONE = 5


def labelled_photos(model: str) -> tuple[list[Path], list[int]]:
    data, known = read_dataset(dataset("photos")), locate(model).card.class_indices()
    split = data.splits["all"]
    return list(split.paths), [known[data.classes[label]] for label in split.labels]


def programs(model: str, folder: Path) -> dict[str, tuple]:
    return {
        "timm": (PEERS / "timm_predict.py", model),
        "OpenVINO by hand": (PEERS / "openvino_predict.py", folder, model),
        "`gridsight predict`": (*GRIDSIGHT, "predict", model, "--json"),
        "`Model.predict`": ("-c", THROUGH_THE_API, model),
    }


def seconds_and_top1(command: tuple, paths: list[Path], truth: list[int]) -> tuple[float, float]:
    seconds, lines = timed(*command, *paths)
    answers = [line if isinstance(line, int) else line["top"][0]["index"] for line in lines]
    return seconds, float(np.equal(answers, truth).mean())


def warm(command: tuple, paths: list[Path]) -> None:
    """Fills the caches for one image and for many. A file's hash is noted only once the file has settled."""
    for count in (1, 2, 1):
        timed(*command, *paths[:count])
        time.sleep(2 * (count == 2))


def photos(models: list[str], folder: Path) -> None:
    helps = [timed("-c", PEAK_MEMORY, *GRIDSIGHT, "--help")[0] for _ in range(REPEATS_OF_ONE)]
    print(f"--help: at most {statistics.median(helps):.2f} s")
    row("model", "program", "1 photo, s", "500 photos, s", "times as fast as timm", "top-1")
    for model in models:
        (paths, truth), slowest = labelled_photos(model), 0.0
        for name, command in programs(model, folder).items():
            if name != "timm":
                warm(command, paths)
            ones = [timed(*command, paths[0])[0] for _ in range(2 if name == "timm" else REPEATS_OF_ONE)]
            seconds, top1 = seconds_and_top1(command, paths, truth)
            slowest, one = slowest or seconds, statistics.median_low(ones)
            row(model, name, f"{one:.2f}", f"{seconds:.1f}", f"{slowest / seconds:.1f}", f"{top1:.3f}")


def large_photos(model: str, folder: Path, count: int = 60) -> None:
    """The first photos, enlarged to 12 megapixels, with grain so that the files are as large as a phone's."""
    paths, truth = (column[:count] for column in labelled_photos(model))
    grain = np.random.default_rng(0).normal(0, 4, (3464, 3464, 1)).astype(np.int16)

    def enlarged(path: Path) -> Path:
        pixels = np.asarray(Image.open(path).convert("RGB").resize(grain.shape[:2])) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(large := folder / path.name, quality=90)
        return large

    paths = list(map_ahead(enlarged, paths))
    print(f"{count} photos of {statistics.mean(path.stat().st_size for path in paths) / 1e6:.1f} MB")
    row("program", "seconds", "top-1")
    for name, command in list(programs(model, folder).items())[1:]:
        warm(command, paths)
        seconds, top1 = seconds_and_top1(command, paths, truth)
        row(name, f"{seconds:.2f}", f"{top1:.3f}")


def calls(name: str) -> None:
    model, (paths, _) = gridsight.load(name, device="cpu"), labelled_photos(name)
    ways = {
        "one list": model.predict,
        "a call for each": lambda some: list(map(model.predict, some)),
        "a call for each, from 4 threads": lambda some: list(map_ahead(model.predict, some, workers=4)),
    }
    row("`Model.predict` is given", "images/s")
    for way, predict in ways.items():
        predict(paths[:20])
        started = time.monotonic()
        predict(paths)
        row(way, f"{len(paths) / (time.monotonic() - started):.0f}")


def memory(scratch: Path) -> None:
    """With a tiny network and tiny images, which leaves whatever grows with the count in plain sight."""
    for name in "ab":
        (scratch / "two" / name).mkdir(parents=True)
        Image.new("RGB", (32, 32), "red" if name == "a" else "blue").save(scratch / "two" / name / "0.png")
    options = ("--model", "resnet_8_1", "--epochs", 1, "--out", scratch / "tiny", "--json")
    timed(*GRIDSIGHT, "train", scratch / "two", *options)
    command = (*GRIDSIGHT, "predict", scratch / "tiny", "--json")
    timed(*command, scratch / "two")
    row("images", "peak MB", "seconds")
    for count in (1000, 100_000):
        (folder := scratch / str(count)).mkdir()
        for number in range(count):
            (folder / f"{number}.png").symlink_to(scratch / "two" / "a" / "0.png")
        seconds, (peak,) = timed("-c", PEAK_MEMORY, *command, folder)
        row(f"{count:,}", f"{peak:.0f}", f"{seconds:.1f}")
