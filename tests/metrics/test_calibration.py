"""Temperatures, thresholds and label errors, on simulated scores whose truth is known."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.calibration import calibration_curve
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from gridsight.metrics import bootstrap, label_errors
from gridsight.metrics.calibration import calibration_error, fit_temperature, softmax
from gridsight.metrics.curves import Curve
from gridsight.metrics.scores import NO_CLASS
from gridsight.metrics.thresholds import false_alarms, fit_thresholds


@pytest.mark.parametrize("true_temperature", [0.4, 1, 3])
def test_the_temperature_minimises_cross_entropy_and_the_error_is_the_reliability_diagrams(true_temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 5))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    logits *= true_temperature
    best = minimize_scalar(lambda value: log_loss(labels, softmax(logits / value)), bounds=(0.1, 8)).x
    assert fit_temperature(logits.astype(np.float32), labels) == pytest.approx(best, rel=0.01)

    confidences, right = softmax(logits).max(axis=1), logits.argmax(axis=1) == labels
    accuracies, means = calibration_curve(right, confidences, n_bins=15, strategy="uniform")
    counts = np.histogram(confidences, 15, (0, 1))[0]
    expected = np.abs(accuracies - means) @ counts[counts > 0] / len(right)
    assert calibration_error(confidences, right) == pytest.approx(expected)
    assert bootstrap.resampled_calibration_error(np.ones((1, 4000)), confidences, right) == pytest.approx(
        expected, abs=1e-6
    )


def test_a_few_right_predictions_do_not_make_a_model_certain():
    logits = 2 * np.eye(3, dtype=np.float32)
    assert 0.79 < softmax(logits / fit_temperature(logits, np.arange(3))).max() < 0.97


def curve(random, objects, hit_mean=0.6):
    """A detector that finds two objects in three, among five times as many false boxes."""
    hits = np.arange(6 * objects) < 2 * objects / 3
    scores = np.where(hits, random.normal(hit_mean, 0.2, len(hits)), random.exponential(0.12, len(hits)))
    order = np.argsort(-scores)
    return Curve(scores[order].clip(1e-3, 1).astype(np.float32), hits[order], np.arange(len(hits)), objects)


def test_a_rare_classes_threshold_does_better_on_new_images_for_being_shrunk():
    random = np.random.default_rng(0)
    common, new = curve(random, 1000), curve(random, 5000)

    def f1(threshold):
        return new.f1[max(0, (new.scores >= threshold).sum() - 1)]

    rare = [curve(random, 3) for _ in range(100)]
    shrunk, own = fit_thresholds([common, *rare])[1:], [one.best_threshold() for one in rare]
    assert min(map(f1, shrunk)) > 0.97 * new.f1.max() > np.mean(list(map(f1, own)))


def test_a_class_with_much_evidence_keeps_its_own_threshold():
    random = np.random.default_rng(0)
    curves = [curve(random, 3000, 0.9), curve(random, 1000, 0.4), curve(random, 0)]
    assert fit_thresholds(curves) == pytest.approx([one.best_threshold() for one in curves], abs=0.01)


def test_background_images_raise_thresholds_but_not_at_any_cost():
    random = np.random.default_rng(0)
    curves = [curve(random, 500, 0.9)]
    held_out, new = random.exponential(0.18, (2, 50, 20, 1))
    rates = [false_alarms(new.reshape(-1, 1), fit_thresholds(curves, some)).mean() for some in held_out]
    assert np.mean(rates) < 0.7 * false_alarms(new.reshape(-1, 1), fit_thresholds(curves)).mean()
    (stubborn,) = fit_thresholds(curves, np.ones((3, 1), np.float32))
    assert curves[0].above(stubborn)[0] > 0.5
    assert not false_alarms(np.zeros((2, 1)), [0]).any()


@pytest.mark.parametrize("width", [8, 60])
def test_the_closed_form_is_a_probe_for_each_left_out_image(width, monkeypatch):
    monkeypatch.setattr(label_errors, "_PENALTIES", (0.5,))
    random = np.random.default_rng(0)
    embeddings, present = random.normal(3, 2, (30, width)), random.random((30, 3)) < 0.4
    penalty = 0.5 * embeddings.var(axis=0).sum()
    expected = cross_val_predict(Ridge(penalty), embeddings, present * 1.0, cv=LeaveOneOut()).clip(0, 1)
    assert label_errors.leave_one_out(embeddings, present, multi_label=True) == pytest.approx(
        expected, abs=1e-5
    )


def test_swapped_labels_come_first_even_where_a_probe_could_learn_them_all():
    random = np.random.default_rng(0)
    truth = np.arange(200) % 5
    embeddings = random.normal(size=(5, 400))[truth] + random.normal(0, 3, (200, 400))
    present = np.eye(5, dtype=bool)[np.where(np.arange(200) < 10, (truth + 1) % 5, truth)]
    probabilities = label_errors.leave_one_out(embeddings, present, multi_label=False)
    ranked = sorted(
        label_errors.doubts(probabilities, present, present, multi_label=False), key=lambda one: -one.score
    )
    assert {(one.image, one.suggested) for one in ranked[:12]} >= set(enumerate(truth[:10]))


def test_of_several_labels_the_most_doubtful_known_one_is_named():
    probabilities, present = np.float32([[0.9, 0.3], [0.9, 0.3]]), np.array([[False, True]] * 2)
    labelled = np.array([[True, True], [False, True]])
    found = label_errors.doubts(probabilities, present, labelled, multi_label=True)
    assert [one[:3] for one in found] == [(0, NO_CLASS, 0), (1, 1, NO_CLASS)]
