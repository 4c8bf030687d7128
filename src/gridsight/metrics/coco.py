"""COCO average precision, computed by faster-coco-eval."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from gridsight.core.arrays import Floats, Indices
from gridsight.metrics.scores import GroundTruth, ImageDetections

_DETECTIONS_PER_CLASS_AND_IMAGE = 100


def average_precisions(
    truths: Sequence[GroundTruth], detections: Sequence[ImageDetections], classes: int
) -> dict[str, NDArray[np.float64]]:
    """`ap`, `ap50` and `ap75`, each (classes,). The value of a class with no objects means nothing."""
    truth = _collection([(t.boxes, t.labels, t.ignored.astype(int)) for t in truths], "iscrowd", classes)
    found = _collection([(f.boxes, f.labels, f.scores) for f in detections], "score", classes)
    scorer = COCOeval_faster(truth, found, "bbox", print_function=lambda *_: None)
    # COCO's cap would hold a perfect detector below 1 on images more crowded than COCO's.
    most_objects = max(int(np.bincount(t.labels, minlength=1).max()) for t in truths)
    scorer.params.maxDets = [max(_DETECTIONS_PER_CLASS_AND_IMAGE, most_objects)]
    scorer.params.areaRng, scorer.params.areaRngLbl = [[0, 1e12]], ["all"]
    scorer.evaluate()
    scorer.accumulate()
    by_overlap = scorer.eval["precision"][..., 0, 0].mean(axis=1)  # (IoU 0.5 to 0.95 by 0.05, classes)
    return {"ap": by_overlap.mean(axis=0), "ap50": by_overlap[0], "ap75": by_overlap[5]}


def _collection(images: list[tuple[Floats, Indices, NDArray[Any]]], field: str, classes: int) -> COCO:
    """Index each image's boxes and labels as COCO annotations, with a third column stored as `field`."""
    ids = itertools.count(1)  # The scorer takes an annotation id of 0 for "no match".

    def annotations() -> Iterator[dict[str, Any]]:
        for image, columns in enumerate(images):
            for (x1, y1, x2, y2), label, value in zip(*(column.tolist() for column in columns), strict=True):
                width, height = x2 - x1, y2 - y1
                place = {"bbox": [x1, y1, width, height], "area": width * height}
                yield {"id": next(ids), "image_id": image, "category_id": label, **place, field: value}

    return COCO(
        {
            "images": [{"id": image} for image in range(len(images))],
            "categories": [{"id": label} for label in range(classes)],
            "annotations": list(annotations()),
        }
    )
