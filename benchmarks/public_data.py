"""Fetches the public datasets that the benchmarks and the data tests read.

    python benchmarks/public_data.py [NAME...]

Each comes from a pinned commit of a GitHub repository, through git 2.35 or later. It goes to a folder of its
name in GRIDSIGHT_DATA, or in `data/` of this checkout if that is not set. A folder that is already there is
used as it is. Each dataset keeps its own licence and credit, which docs/benchmarks.md lists.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from gridsight.artifacts.published import imagenet_classes

DATA = Path(os.environ.get("GRIDSIGHT_DATA") or Path(__file__).parents[1] / "data").resolve()

COMMITS = {
    "back2-thebasic/VOC-Datasets": "4457d4c977bde67f7075bd18c1148691c07c01d4",
    "marcusklasson/GroceryStoreDataset": "fc80ba90f803d79d0383df52c5a4ac5de99ff6fc",
    "Oldpel/flower_photos": "140ff6f3beb2173715002984c2bd58dc3506d4c9",
    "Omarhersan/PROYECTO_DS": "a1c22bf17ca3b2648c4e48495b45f9bb8837da3b",
    "pan8915/DeepTexture": "522f46f683af11e93673bff29f81df14f49edfb2",
    "Phantom-X/yolov5_peony_flask": "2e487746a2d5236ab5c8b13f85c861395d9d2c52",
    "rafaelpadilla/Object-Detection-Metrics": "dcb285e7dea7e73d9480937d58de0e9bdfc20051",
    "rafaelpadilla/review_object_detection_metrics": "2efe66d2c4b89e4fcc64e490d4caced2096f03aa",
    "Shenggan/BCCD_Dataset": "d272fb14cdff6e473fafeeeba32aba5f560e9e43",
    "sumit2011/underwater-object-detection": "eee4be3324cd019b9032bb13f22a756a77866503",
    "suojiashun/HIT-UAV-Infrared-Thermal-Dataset": "f8100db7ce3ab602005dd9f32854bb57d4de9b87",
    "ZhengyuZhao/Targeted-Transfer": "2e0b6d0b581a14bc43836f69b04dc431cabcd05f",
}


def download(repository: str, places: dict[str, Path], *without: str) -> None:
    """Puts each of the repository's files or folders in its place, and transfers no others."""
    # A `labels.cache` is a pickle, which ultralytics would load.
    patterns = [
        *(f"/{path}" for path in places),
        *(f"!{name}" for name in (*without, ".DS_Store", "*.cache")),
    ]
    with tempfile.TemporaryDirectory(dir=DATA, prefix=".clone-") as clone:
        for command in (
            ["init", "--quiet"],
            ["remote", "add", "origin", f"https://github.com/{repository}.git"],
            ["sparse-checkout", "set", "--no-cone", *patterns],
            ["fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", COMMITS[repository]],
            ["-c", "core.autocrlf=false", "checkout", "--quiet", COMMITS[repository]],
        ):
            if subprocess.run(["git", "-C", clone, *command]).returncode:
                sys.exit(f"{repository}: git cannot fetch it; set GRIDSIGHT_DATA to a folder with the data")
        for path, place in places.items():
            move(Path(clone, path), place)


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def files_in(folder: Path) -> list[Path]:
    """In git's order, on which the samples and splits depend."""
    return sorted((path for path in folder.rglob("*") if path.is_file()), key=Path.as_posix)


def save_jpeg(
    source: Path, target: Path, quality: int, scale: Callable[[tuple], float] = lambda _: 1
) -> None:
    """`scale` gives the factor for an image's size. No image is enlarged."""
    with Image.open(source) as stored:
        image = stored.convert("RGB")
    size = [round(side * min(scale(image.size), 1)) for side in image.size]
    target.parent.mkdir(parents=True, exist_ok=True)
    image.resize(size, Image.Resampling.LANCZOS).save(target, quality=quality)


def aquarium(out: Path, _scratch: Path) -> None:
    """Reduced to a long side of 640 pixels."""
    places = {f"dataset/aquarium_pretrain/{name}": out / name for name in ("train", "valid", "data.yaml")}
    download("sumit2011/underwater-object-detection", places)
    for path in sorted(out.glob("*/images/*.jpg")):
        save_jpeg(path, path, 82, lambda size: 640 / max(size))


def bccd(out: Path, _scratch: Path) -> None:
    download("Shenggan/BCCD_Dataset", {"BCCD": out, "LICENSE": out / "LICENSE"})


def flowers(out: Path, scratch: Path) -> None:
    """A random sample of each class, reduced to a short side of 256 pixels."""
    counts = {"train": 120, "val": 100}
    download("Oldpel/flower_photos", {f"dataset/{split}": scratch / split for split in counts})
    chance = random.Random(0)
    for folder in sorted(scratch.glob("*/*")):
        chance.shuffle(paths := files_in(folder))
        for path in paths[: counts[folder.parent.name]]:
            save_jpeg(path, out / path.relative_to(scratch), 80, lambda size: 256 / min(size))


def grocery(out: Path, scratch: Path) -> None:
    """By the finest classes. The official val lacks 21 of them, so a quarter of its test replaces it."""
    download("marcusklasson/GroceryStoreDataset", {"dataset": scratch})
    for position, path in enumerate(files_in(scratch)):
        split = path.relative_to(scratch).parts[0]
        if split in ("train", "test") and path.suffix == ".jpg":
            split = "val" if split == "test" and position % 4 == 0 else split
            move(path, out / split / path.parent.name / path.name)


def metrics(out: Path, _scratch: Path) -> None:
    """Labels and detections whose scores are published."""
    voc = {name: out / "voc" / name for name in ("detections", "groundtruths", "LICENSE")}
    download("rafaelpadilla/Object-Detection-Metrics", voc)
    coco = {
        "tests/test_coco_eval/dets/sampled_bbox_results.json": out / "coco/detections.json",
        "tests/test_coco_eval/gts/sampled_gts_bbox_area.json": out / "coco/truth.json",
    }
    download("rafaelpadilla/review_object_detection_metrics", coco)


def photos(out: Path, scratch: Path) -> None:
    """The first 500, as JPEG, labelled by WordNet id."""
    download("ZhengyuZhao/Targeted-Transfer", {"dataset": scratch})
    with (scratch / "images.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))[:500]
    labels, credits, classes = ["image,label\n"], ["image\tauthor\tpage\n"], imagenet_classes()
    for row in rows:
        name = f"{row['ImageId']}.jpg"
        save_jpeg(scratch / "images" / f"{row['ImageId']}.png", out / "images" / name, 88)
        labels.append(f"{name},{classes[int(row['TrueLabel']) - 1].id}\n")
        credits.append(f"{name}\t{row['Author']}\t{row['OriginalLandingURL']}\n")
    (out / "labels.csv").write_text("".join(labels), "utf-8")
    (out / "CREDITS.tsv").write_text("".join(credits), "utf-8")


def safety(out: Path, _scratch: Path) -> None:
    """Without one very large validation image, which the published figures leave out."""
    download("Omarhersan/PROYECTO_DS", {"construction-safety-2": out}, "ppe_0260_jpg.rf.4440818642b0*.jpg")


def textures(out: Path, scratch: Path) -> None:
    """Every third image is for validation."""
    download("pan8915/DeepTexture", {"images": scratch})
    for position, path in enumerate(files_in(scratch)):
        if path.suffix == ".jpg":
            move(path, out / ("train" if position % 3 else "val") / path.relative_to(scratch))


def thermal(out: Path, _scratch: Path) -> None:
    download("suojiashun/HIT-UAV-Infrared-Thermal-Dataset", {"normal_xml": out})


def voc07(out: Path, _scratch: Path) -> None:
    places = {"VOC-Datasets/voc2007": out, "VOC-Datasets/voc2007.yaml": out / "data.yaml"}
    download("back2-thebasic/VOC-Datasets", places)


def voc100(out: Path, _scratch: Path) -> None:
    """The same labels in five forms. The images are recompressed."""
    forms = {
        "coco_format_v1": "coco",
        "coco_format_v2": "coco-large-ids",
        "cvat_format": "cvat",
        "pascalvoc_format": "voc",
        "yolo_format": "darknet",
    }
    places = {f"data/database/gts/{theirs}": out / ours for theirs, ours in forms.items()}
    places |= {"data/database/images": out / "images", "LICENSE": out / "LICENSE"}
    download("rafaelpadilla/review_object_detection_metrics", places)
    for path in files_in(out / "images"):
        save_jpeg(path, path, 70)


def yolov5n(out: Path, _scratch: Path) -> None:
    """Not a dataset: the COCO weights from which the ultralytics peer starts."""
    download("Phantom-X/yolov5_peony_flask", {"weights/yolov5n.pt": out / "yolov5n.pt"})


PUBLIC = {
    make.__name__: make
    for make in (
        aquarium,
        bccd,
        flowers,
        grocery,
        metrics,
        photos,
        safety,
        textures,
        thermal,
        voc07,
        voc100,
        yolov5n,
    )
}


def made_once(name: str, make: Callable[[Path, Path], None]) -> Path:
    """The folder of this name, which `make(out, scratch)` fills if it is missing. It appears whole."""
    if not (DATA / name).exists():
        print(f"Preparing {DATA / name}", file=sys.stderr)
        DATA.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DATA, prefix=".unfinished-") as unfinished:
            make(Path(unfinished, "out"), Path(unfinished, "scratch"))
            Path(unfinished, "out").rename(DATA / name)
    return DATA / name


def public(name: str) -> Path:
    return made_once(name, PUBLIC[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default, all of {', '.join(PUBLIC)}")
    names = parser.parse_args().names or PUBLIC
    if unknown := set(names) - set(PUBLIC):
        parser.error(f"{min(unknown)} is not one of {', '.join(PUBLIC)}")
    for name in names:
        print(public(name))


if __name__ == "__main__":
    main()
