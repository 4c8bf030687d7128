"""Weighing images must give what scoring the resampled images gives."""

import numpy as np
import pytest

from gridsight.metrics import bootstrap, voc
from gridsight.metrics.classification import score_classification
from gridsight.metrics.multi_label import class_curves, score_multi_label
from gridsight.metrics.scores import GroundTruth, ImageDetections

IMAGES = 30
WEIGHTS = bootstrap.draw_weights(IMAGES)[:6]
DRAWN = [np.repeat(np.arange(IMAGES), row.astype(int)) for row in WEIGHTS]


def test_accuracy():
    truth, predicted = np.random.default_rng(0).integers(12, size=(2, IMAGES)) // [[1], [4]]
    expected = [score_classification(predicted[drawn, None], truth[drawn], 12).overall for drawn in DRAWN]
    assert bootstrap.resampled_accuracy(WEIGHTS, predicted == truth) == pytest.approx(
        [one["top1"] for one in expected]
    )
    balanced = bootstrap.resampled_balanced(WEIGHTS, predicted == truth, truth)
    assert balanced == pytest.approx([one["balanced"] for one in expected])


def test_auc():
    random = np.random.default_rng(0)
    present = random.random((IMAGES, 3)) < 0.4
    scores = (random.random((IMAGES, 3)) + present / 3).astype(np.float32)
    expected = [score_multi_label(scores[drawn], present[drawn]).overall["auc"] for drawn in DRAWN]
    curves = class_curves(scores, present, np.ones_like(present))
    assert bootstrap.resampled_auc(WEIGHTS, curves) == pytest.approx(expected)


def test_average_precision():
    random, truths, detections = np.random.default_rng(0), [], []
    for _ in range(IMAGES):
        starts = random.uniform(0, 100, (3, 2))
        boxes, labels = np.hstack((starts, starts + 20)), random.integers(2, size=3)
        truths.append(GroundTruth(boxes, labels, np.zeros(3, bool)))
        detections.append(ImageDetections(boxes + random.normal(0, 3, (3, 4)), labels, random.random(3)))
    expected = [
        np.mean(
            [
                one.all_point_ap()
                for one in voc.curves(*([each[at] for at in drawn] for each in (truths, detections)), 2)
            ]
        )
        for drawn in DRAWN
    ]
    owners = [np.nonzero(np.array([one.labels for one in truths]) == label)[0] for label in range(2)]
    assert bootstrap.resampled_ap(WEIGHTS, voc.curves(truths, detections, 2), owners) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("right", "low", "high"), [(56, 49 / 70, 62 / 70), (70, 0.949, 1)])
def test_the_interval_for_70_images_is_the_binomials(right, low, high):
    resampled = bootstrap.resampled_accuracy(bootstrap.draw_weights(70), np.arange(70) < right)
    assert bootstrap.interval(right / 70, resampled, 70) == pytest.approx((low, high), abs=0.02)
