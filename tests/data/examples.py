"""One small dataset, written out in each format by code that shares nothing with the readers."""

import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from gridsight.api.check import check

WIDTH, HEIGHT = 80, 40
CLASSES = ["cat", "golden retriever"]
BOXES = {
    "a.jpg": [("cat", 10, 5, 30, 25), ("golden retriever", 40, 10, 80, 40)],
    "b.jpg": [("golden retriever", 0, 0, 20, 10)],
    "c.jpg": [],
}


def save_image(path, size=(WIDTH, HEIGHT), seed=None, orientation=None):
    """Noise that differs with the path, unless `seed` makes it a copy."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32(bytes(path)) if seed is None else seed)
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    Image.fromarray(random.integers(256, size=(size[1], size[0], 3), dtype=np.uint8)).save(path, exif=exif)
    return path


def save_images(folder, names=BOXES):
    for name in names:
        save_image(folder / name)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    return write(path, text.replace(old, new, 1))


def voc_text(name, boxes, size=(WIDTH, HEIGHT)):
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for label, x1, y1, x2, y2 in boxes
    )
    frame = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n<filename>{name}</filename>{frame}\n{objects}</annotation>\n"


def write_voc(folder, boxes=BOXES):
    for name, rows in boxes.items():
        write(folder / Path(name).with_suffix(".xml"), voc_text(name, rows))
    return folder


def coco_document(boxes=BOXES):
    rows = [(image, row) for image, rows in enumerate(boxes.values(), 1) for row in rows]
    return {
        "images": [
            {"id": id, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for id, name in enumerate(boxes, 1)
        ],
        "annotations": [
            {
                "id": id,
                "image_id": image,
                "category_id": CLASSES.index(label) + 1,
                "bbox": [x, y, x2 - x, y2 - y],
            }
            for id, (image, (label, x, y, x2, y2)) in enumerate(rows, 1)
        ],
        "categories": [{"id": id, "name": name} for id, name in enumerate(CLASSES, 1)],
    }


def write_coco(folder, boxes=BOXES, name="labels.json"):
    return write(folder / name, json.dumps(coco_document(boxes), indent=1))


def write_yolo_rows(folder, boxes=BOXES, classes=CLASSES):
    for name, rows in boxes.items():
        lines = (
            f"{classes.index(label)} {(x1 + x2) / 2 / WIDTH:.6f} {(y1 + y2) / 2 / HEIGHT:.6f} "
            f"{(x2 - x1) / WIDTH:.6f} {(y2 - y1) / HEIGHT:.6f}\n"
            for label, x1, y1, x2, y2 in rows
        )
        write(folder / Path(name).with_suffix(".txt"), "".join(lines))


def write_yolo(folder, boxes=BOXES):
    write_yolo_rows(folder / "labels", boxes)
    return write(folder / "data.yaml", f"train: images\nnames: {CLASSES}\n")


def write_cvat(folder, boxes=BOXES):
    labels = "".join(f"<label><name>{name}</name></label>" for name in CLASSES)
    text = f"<annotations>\n<meta><task><labels>{labels}</labels></task></meta>\n"
    for name, rows in boxes.items():
        text += f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}">\n'
        text += "".join(
            '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n'.format(*row) for row in rows
        )
        text += "</image>\n"
    return write(folder / "annotations.xml", text + "</annotations>\n")


def write_csv(folder, boxes=BOXES):
    text = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    for name, rows in boxes.items():
        text += "".join(",".join(map(str, (name, WIDTH, HEIGHT, *row))) + "\n" for row in rows or [[""] * 5])
    return write(folder / "boxes.csv", text)


WRITERS = {
    "voc": lambda root, boxes=BOXES: write_voc(root / "annotations", boxes),
    "coco": write_coco,
    "cvat": write_cvat,
    "yolo": write_yolo,
    "csv": write_csv,
}


def boxes_of(dataset, split=None):
    """A split in the shape of `BOXES`; the only split if none is named."""
    [chosen] = [dataset.splits[split]] if split else dataset.splits.values()
    return {
        sample.path.name: [
            (dataset.classes[label], *(round(corner, 2) for corner in box))
            for label, box in zip(sample.labels, sample.boxes.tolist(), strict=True)
        ]
        for sample in chosen
    }


def labels_of(dataset, split="all"):
    return {sample.path.name: dataset.classes[sample.labels[0]] for sample in dataset.splits[split]}


def problems_of(data, *kinds):
    """What `check` finds, as (kind, file name, line)."""
    found = [(p.kind.name.lower(), p.file.name, p.line) for p in check(data).problems]
    return [problem for problem in found if not kinds or problem[0] in kinds]


def classes_of(dataset, split="all"):
    return {one.path.name: {dataset.classes[label] for label in one.labels} for one in dataset.splits[split]}
