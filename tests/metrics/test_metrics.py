import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gridsight.metrics import voc
from gridsight.metrics.classification import score_classification
from gridsight.metrics.curves import Curve
from gridsight.metrics.detection import score_detection
from gridsight.metrics.scores import GroundTruth, ImageDetections


def corners(rows):
    boxes = np.array(rows, dtype=np.float32).reshape(-1, 4)
    return np.hstack((boxes[:, :2], boxes[:, :2] + boxes[:, 2:]))


def one_class_truth(rows, ignored=None):
    return GroundTruth(
        corners(rows), np.zeros(len(rows), int), np.array(ignored or [False] * len(rows), bool)
    )


def one_class_found(rows, scores):
    return ImageDetections(corners(rows), np.zeros(len(rows), int), np.array(scores, np.float32))


def from_coco(document, detections):
    index = {category["id"]: at for at, category in enumerate(document["categories"])}

    def columns(rows, image, field, kind):
        rows = [row for row in rows if row["image_id"] == image["id"]]
        labels = np.array([index[row["category_id"]] for row in rows], int)
        return corners([row["bbox"] for row in rows]), labels, np.array([row[field] for row in rows], kind)

    images = sorted(document["images"], key=lambda image: image["id"])
    truths = [GroundTruth(*columns(document["annotations"], image, "iscrowd", bool)) for image in images]
    return (
        truths,
        [ImageDetections(*columns(detections, image, "score", np.float32)) for image in images],
        len(index),
    )


def test_top_k():
    ranked = np.array([[0, 1, 2, 3, 4], [1, 2, 3, 4, 0], [1, 2, 3, 4, 5], [1, 0, 2, 3, 4]])
    scores = score_classification(ranked, np.array([0, 0, 0, 1]), 6)
    assert scores.overall == {"top1": 0.5, "top5": 0.75, "balanced": 2 / 3}
    assert scores.per_class[0] == {"images": 3, "top1": 1 / 3, "top5": 2 / 3}
    assert scores.per_class[2] == {"images": 0, "top1": None, "top5": None}


def test_the_published_voc_example(shared):
    def rows(kind):
        files = sorted((shared / "metrics" / "voc" / kind).iterdir())
        return [np.loadtxt(file, dtype=str, ndmin=2)[:, 1:].astype(float) for file in files]

    truths = [one_class_truth(table) for table in rows("groundtruths")]
    detections = [one_class_found(table[:, 1:], table[:, 0]) for table in rows("detections")]
    (curve,) = voc.curves(truths, detections, 1, overlap=0.3)
    assert curve.all_point_ap() == pytest.approx(0.2457, abs=5e-5)
    assert curve.eleven_point_ap() == pytest.approx(0.2684, abs=5e-5)


def test_the_published_coco_example(shared):
    truth, found = (
        json.loads((shared / "metrics" / "coco" / f"{name}.json").read_text())
        for name in ("truth", "detections")
    )
    overall = score_detection(*from_coco(truth, found["annotations"])).overall
    assert [overall[name] for name in ("ap", "ap50", "ap75")] == pytest.approx(
        [0.503647, 0.696973, 0.571667], abs=1e-6
    )


@pytest.mark.parametrize("seed", range(5))
def test_coco_ap_is_pycocotools(seed):
    random = np.random.default_rng(seed)
    objects = [
        {"id": id, "image_id": int(random.integers(6)), "category_id": int(random.integers(3)), "area": 1}
        | {"bbox": random.integers(20, 90, 4).tolist(), "iscrowd": int(random.random() < 0.15)}
        for id in range(1, 40)
    ]
    detections = [
        {"image_id": row["image_id"], "category_id": row["category_id"], "score": random.random()}
        | {"bbox": (row["bbox"] + random.normal(0, 3, 4)).tolist()}
        for row in objects[5:] * 2
    ]
    document = {"images": [{"id": id} for id in range(8)], "categories": [{"id": id} for id in range(4)]}
    document |= {"annotations": objects, "info": {}}
    overall = score_detection(*from_coco(document, detections)).overall
    truth = COCO()
    truth.dataset = document
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(detections), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    assert [overall[name] for name in ("ap", "ap50", "ap75")] == pytest.approx(reference.stats[:3])


def test_voc_ignores_hits_on_difficult_objects_and_gives_no_second_choice():
    truth = one_class_truth([[0, 0, 20, 20], [2, 0, 20, 20], [50, 50, 9, 9]], [False, False, True])
    found = one_class_found([[50, 50, 9, 9]] * 2 + [[0, 0, 20, 20]] * 2, [0.9, 0.8, 0.7, 0.6])
    (curve,) = voc.curves([truth], [found], 1)
    assert (curve.hits.tolist(), curve.objects) == ([True, False], 2)


def test_a_recall_of_exactly_three_tenths_reaches_its_step():
    assert Curve(np.ones(3), np.ones(3, bool), np.arange(3), objects=10).eleven_point_ap() == pytest.approx(
        4 / 11
    )


def test_the_best_threshold_maximises_f1():
    curve = Curve(
        np.array([0.9, 0.8, 0.7, 0.3, 0.2, 0.1]), np.array([1, 0, 1, 0, 0, 0], bool), np.arange(6), objects=2
    )
    assert curve.best_threshold() == pytest.approx(0.5)


def test_a_perfect_detector_scores_one_on_a_crowded_image_and_an_absent_class_is_left_out():
    rows = [[10 * at, 0, 8, 8] for at in range(300)]
    scores = score_detection([one_class_truth(rows)], [one_class_found(rows, np.linspace(1, 0.1, 300))], 2)
    assert scores.overall == pytest.approx(dict.fromkeys(("ap", "ap50", "ap75", "voc07", "voc"), 1))
    assert scores.per_class[1]["ap"] is None


def test_finding_nothing_scores_zero():
    scores = score_detection([one_class_truth([[0, 0, 5, 5]])], [one_class_found([], [])], 1)
    assert set(scores.overall.values()) == {0}
