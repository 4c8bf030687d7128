"""The example dataset as labelling tools export it, laid out as each tool's own writer does."""

import csv
import io
import json
from pathlib import Path

from tests.data.examples import BOXES, HEIGHT, WIDTH, write


def table(rows, **options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def labelme_text(name, shapes, **fields):
    shapes = [
        {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}, **dict(*more)}
        for label, kind, points, *more in shapes
    ]
    image = {"imagePath": name, "imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH}
    return json.dumps({"version": "5.4.1", "flags": {}, "shapes": shapes, **image, **fields}, indent=1)


def write_labelme(root, boxes=BOXES, folder="images"):
    for name, rows in boxes.items():
        shapes = [(label, "rectangle", [[x2, y1], [x1, y2]]) for label, x1, y1, x2, y2 in rows]
        write(root / folder / Path(name).with_suffix(".json"), labelme_text(name, shapes))
    return root / folder


def studio_value(label, x1, y1, x2, y2, rotation=0):
    x, y, width, height = (
        100 * x1 / WIDTH,
        100 * y1 / HEIGHT,
        100 * (x2 - x1) / WIDTH,
        100 * (y2 - y1) / HEIGHT,
    )
    return {
        "x": x,
        "y": y,
        "width": width,
        "height": height,
        "rotation": rotation,
        "rectanglelabels": [label],
    }


STUDIO_SIZE = {"original_width": WIDTH, "original_height": HEIGHT}


def studio_annotation(values, **fields):
    results = [{"id": f"r{at}", "value": value, **STUDIO_SIZE} for at, value in enumerate(values)]
    return {"result": results, "was_cancelled": False, "lead_time": 2.5, **fields}


def studio_task(name, *annotations):
    return {"id": 1, "annotations": annotations, "data": {"image": f"/data/upload/1/0badcafe-{name}"}}


def write_studio_json(root, boxes=BOXES):
    tasks = [
        studio_task(name, studio_annotation([studio_value(*row) for row in rows]))
        for name, rows in boxes.items()
    ]
    return write(root / "project-1.json", json.dumps(tasks, indent=1))


def studio_records(boxes):
    return [
        {"annotation_id": id, "annotator": 1, "id": id, "image": f"/data/local-files/?d=old%20disk/{name}"}
        | {"label": [studio_value(*row) | STUDIO_SIZE for row in rows], "lead_time": 2.5}
        for id, (name, rows) in enumerate(boxes.items(), 1)
    ]


def write_studio_min(root, boxes=BOXES):
    return write(root / "project-1.json", json.dumps(studio_records(boxes), indent=1))


def write_studio_csv(root, boxes=BOXES):
    records = [
        one | {"label": json.dumps(one["label"]) if one["label"] else ""} for one in studio_records(boxes)
    ]
    return write(
        root / "project-1.csv", table([records[0], *map(dict.values, records)], quoting=csv.QUOTE_NONNUMERIC)
    )


def via_regions(rows):
    return [
        {
            "shape_attributes": {"name": "rect", "x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1},
            "region_attributes": {"animal": label},
        }
        for label, x1, y1, x2, y2 in rows
    ]


def via_images(regions):
    return {
        f"{name}9": {"filename": name, "size": 9, "regions": some, "file_attributes": {}}
        for name, some in regions.items()
    }


def write_via_json(root, boxes=BOXES):
    images = via_images({name: via_regions(rows) for name, rows in boxes.items()})
    return write(root / "via_export_json.json", json.dumps(images, indent=1))


def write_via_csv(root, boxes=BOXES):
    header = "filename,file_size,file_attributes,region_count,region_id,"
    header += "region_shape_attributes,region_attributes\n"
    rows = [
        [name, 9, "{}", len(rows), at, *map(json.dumps, region.values())]
        for name, rows in boxes.items()
        for at, region in enumerate(via_regions(rows) or [{"shape": {}, "region": {}}])
    ]
    return write(root / "via_export_csv.csv", header + table(rows))


def write_createml(root, boxes=BOXES, name="_annotations.createml.json"):
    def annotation(label, x1, y1, x2, y2):
        centre = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2}
        return {"label": label, "coordinates": centre | {"width": x2 - x1, "height": y2 - y1}}

    images = [
        {"image": image, "annotations": [annotation(*row) for row in rows]} for image, rows in boxes.items()
    ]
    return write(root / name, json.dumps(images, indent=1))


def text_files(folder, template, heading=""):
    def write_all(root, boxes=BOXES):
        for name, rows in boxes.items():
            write(
                root / folder / Path(name).with_suffix(".txt"),
                heading + "".join(template.format(*row) for row in rows),
            )
        return root / folder

    return write_all


def table_file(header, cells, empty):
    def write_all(root, boxes=BOXES):
        rows = [
            [name, *row] for name, some in boxes.items() for row in [cells(*box) for box in some] or [empty]
        ]
        return write(root / "boxes.csv", header + table(rows))

    return write_all


TOOLS = {
    "labelme": write_labelme,
    "label-studio": write_studio_json,
    "label-studio min": write_studio_min,
    "label-studio csv": write_studio_csv,
    "via": write_via_json,
    "via csv": write_via_csv,
    "createml": write_createml,
    "kitti": text_files("label_2", "{} 0.00 0 -1.57 {} {} {} {} 1.5 1.6 3.9 1.0 1.5 20.0 -1.57\n"),
    "dota": text_files(
        "labelTxt", "{1} {2} {3} {2} {3} {4} {1} {4} {0} 0\n", "imagesource:GoogleEarth\ngsd:0.1\n"
    ),
    "csv of Open Images": table_file(
        "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n",
        lambda label, x1, y1, x2, y2: [label, x1 / WIDTH, x2 / WIDTH, y1 / HEIGHT, y2 / HEIGHT, 0],
        [""] * 6,
    ),
    "csv of keras-retinanet": table_file("", lambda label, *box: [*box, label], [""] * 5),
    "csv with a bbox": table_file(
        "image_id,width,height,bbox_xywh,label\n",
        lambda label, x1, y1, x2, y2: [WIDTH, HEIGHT, str([x1, y1, x2 - x1, y2 - y1]), label],
        [WIDTH, HEIGHT, "[]", ""],
    ),
}
"""Each key starts with the format's name."""
