"""Time and memory to index large datasets. Linux only, since memory is read from /proc.

    python benchmarks/indexing.py [--scale 0.1]

Every figure comes from a fresh process. "Kept" is the resident memory that the process has gained once
the index is built, and "peak" the most that it gained on the way. Indexing reads the labels and finds
each image on disk; like pycocotools, it opens none. `read_dataset` also reads every image's header.
"""

import argparse
import contextlib
import gc
import io
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO

from gridsight.data import Dataset, read_dataset
from gridsight.data.index import index_dataset

COCO_IMAGES, COCO_BOXES, FOLDER_IMAGES, CLASSES, WORKERS = 120_000, 860_000, 1_000_000, 1000, 4
LINKS_PER_FILE = 50_000  # ext4 allows 65,000


def make_images(paths: list[Path]) -> None:
    """Hard links to a few real JPEGs, which take no space."""
    for folder in {path.parent for path in paths}:
        folder.mkdir(parents=True)
    for at, path in enumerate(paths):
        if at % LINKS_PER_FILE:
            path.hardlink_to(paths[at - at % LINKS_PER_FILE])
        else:
            Image.new("RGB", (640, 480)).save(path)


def make_coco(root: Path, images: int, boxes: int) -> Path:
    """Without segmentations, which would slow pycocotools far more than gridsight."""
    random = np.random.default_rng(0)
    names = [f"{at:012}.jpg" for at in range(images)]
    make_images([root / "train2017" / name for name in names])
    corners = random.uniform(1, 230, (boxes, 4)).round(2).tolist()
    rows = zip(random.integers(images, size=boxes).tolist(), corners, strict=True)
    document = {
        "images": [
            {"id": at, "file_name": name, "width": 640, "height": 480} for at, name in enumerate(names)
        ],
        "annotations": [
            {
                "id": at,
                "image_id": image,
                "category_id": at % 80,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": 0,
            }
            for at, (image, box) in enumerate(rows)
        ],
        "categories": [{"id": at, "name": f"class {at}"} for at in range(80)],
    }
    path = root / "annotations" / "instances_train2017.json"
    path.parent.mkdir()
    path.write_text(json.dumps(document))
    return path


def make_folders(root: Path, images: int) -> tuple[Path, Path]:
    """A folder per class, named as in ImageNet, and a CSV of the same images."""
    paths = [f"n{at % CLASSES:08}/n{at % CLASSES:08}_{at}.JPEG" for at in range(images)]
    make_images([root / "images" / path for path in paths])
    (root / "labels.csv").write_text("image,label\n" + "".join(f"{path},{path[:9]}\n" for path in paths))
    return root / "images", root / "labels.csv"


def megabytes(file: str, field: str) -> float:
    line = next(line for line in Path("/proc/self", file).read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e6


def pycocotools_index(path: Path) -> COCO:
    with contextlib.redirect_stdout(io.StringIO()):
        return COCO(path)


def measure(load: Callable[[Path], object], path: Path) -> tuple[float, float, float]:
    """Seconds, megabytes kept, and megabytes at the peak."""
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak inherited from the parent
    before, start = megabytes("status", "VmRSS"), time.perf_counter()
    index = load(path)
    seconds = time.perf_counter() - start
    gc.collect()
    kept, peak = megabytes("status", "VmRSS") - before, megabytes("status", "VmHWM") - before
    del index
    return seconds, kept, peak


def worker_growth(path: Path) -> float:
    """The most megabytes that a forked worker comes to own by reading its share of the samples."""
    dataset: Dataset = index_dataset(path)
    context = multiprocessing.get_context("fork")
    growths = context.SimpleQueue()

    def read_share(worker: int) -> None:
        before, split = megabytes("smaps_rollup", "Private_Dirty"), dataset.splits["all"]
        for index in range(worker, len(split), WORKERS):
            os.fspath(split[index].path)
        growths.put(megabytes("smaps_rollup", "Private_Dirty") - before)

    workers = [context.Process(target=read_share, args=(worker,)) for worker in range(WORKERS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return max(growths.get() for _ in workers)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time and memory to index large datasets.")
    parser.add_argument("--scale", type=float, default=1, help="fraction of the full sizes")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:

        def row(data: str, reader: str, load: Callable[[Path], object], path: Path) -> None:
            seconds, kept, peak = fresh.submit(measure, load, path).result()
            print(f"| {data} | {reader} | {seconds:.2f} | {kept:.0f} | {peak:.0f} |", flush=True)

        print("| data | reader | seconds | kept MB | peak MB |\n|---|---|---|---|---|")
        for fraction in (scale / 10, scale):
            images, boxes = round(COCO_IMAGES * fraction), round(COCO_BOXES * fraction)
            path = make_coco(Path(scratch, f"coco-{images}"), images, boxes)
            data = f"COCO, {images:,} images, {boxes:,} boxes"
            row(data, "pycocotools", pycocotools_index, path)
            row(data, "gridsight, index", index_dataset, path)
            row(data, "gridsight, index and image headers", read_dataset, path)
        for fraction in (scale / 10, scale):
            images = round(FOLDER_IMAGES * fraction)
            folders, table = make_folders(Path(scratch, f"classes-{images}"), images)
            row(f"folders, {images:,} images", "gridsight, index", index_dataset, folders)
            row(f"CSV, {images:,} images", "gridsight, index", index_dataset, table)
        growth = fresh.submit(worker_growth, folders).result()
        print(f"\nEach of {WORKERS} forked workers grows by at most {growth:.1f} MB in an epoch.")


if __name__ == "__main__":
    main()
