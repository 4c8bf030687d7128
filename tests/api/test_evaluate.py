"""Which images `evaluate` scores, and what a model keeps from its validation."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import gridsight
from gridsight.artifacts.locate import locate
from gridsight.core.card import Card, Category
from gridsight.core.detector import DetectorSettings
from gridsight.core.resize import WholeImage
from gridsight.core.results import Detections
from gridsight.data import scoring_data
from gridsight.inference.calibration import calibrate, calibrated_card
from gridsight.inference.evaluation import EvaluationOutputs, score
from gridsight.report.analysis import analyse
from gridsight.report.page import write_page
from tests.data.examples import save_images, write_voc
from tests.helpers import cli, write_colours

TORCH = {"engine": "torch", "device": "cpu"}


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_copy_of_the_training_data_is_scored_on_its_unseen_images(classifier, colours, tmp_path):
    shutil.copytree(colours, tmp_path / "copy" / "test")
    held = classifier.validation.images
    evaluation = gridsight.evaluate(classifier.folder, tmp_path / "copy", report=tmp_path / "a.html", **TORCH)
    assert (evaluation.images, evaluation.seen, evaluation.left_out) == (45, 45 - held, 45 - held)
    assert evaluation.per_class == classifier.validation.per_class
    page = (tmp_path / "a.html").read_text("utf-8")
    assert f"scored on the {held} unseen" in page
    assert "top-5" not in page
    assert len({row["image"] for row in rows_of(tmp_path / "a-label-errors.csv")}) == 45


def test_the_saved_model_has_the_calibration_that_training_reported(classifier, colours):
    evaluation = gridsight.evaluate(classifier.folder, colours, split="val", **TORCH)
    assert (evaluation.images, evaluation.seen) == (classifier.validation.images, 0)
    assert abs(locate(classifier.folder).card.provenance.temperature - 1) > 0.1
    assert evaluation.metrics == pytest.approx(classifier.metrics, abs=0.005)


def test_seen_images_are_scored_if_asked_for_or_alone_and_then_with_a_warning(classifier, colours, caplog):
    evaluation = gridsight.evaluate(classifier.folder, colours, split="train", **TORCH)
    assert (evaluation.left_out, sum(one["images"] for one in evaluation.per_class.values())) == (0, 45)
    assert "so the scores are too high. On those held out: top1 1.000" in caplog.text


def test_other_images_under_the_same_name_are_unseen_and_their_wrong_label_is_found(
    classifier, tmp_path, caplog
):
    data = write_colours(tmp_path / "colours", per_class=4, seed=1)
    (data / "green" / "0.png").rename(data / "=red" / "stray.png")
    assert gridsight.evaluate(classifier.folder, data, report=tmp_path / "b.html", **TORCH).seen == 0
    assert not caplog.text
    first = rows_of(tmp_path / "b-label-errors.csv")[0]
    assert (first["image"], first["label"], first["suggested"]) == ("'=red/stray.png", "'=red", "green")
    (tmp_path / "b-label-errors.csv").write_text("my own notes")
    with pytest.raises(gridsight.GridsightError, match="is not replaced"):
        gridsight.evaluate(classifier.folder, data, report=tmp_path / "b.html", **TORCH)


def test_several_datasets_some_classes_and_a_way_past_unreadable_images(classifier, tmp_path):
    both = [write_colours(tmp_path / name, per_class=2, seed=seed) for seed, name in ((1, "a"), (2, "b"))]
    (both[1] / "green" / "0.png").write_bytes(b"")
    with pytest.raises(gridsight.UnreadableImage, match=r"0\.png: the file is empty.*--skip-unreadable"):
        gridsight.evaluate(classifier.folder, both, **TORCH)
    result = cli("eval", classifier.folder, *both, "--classes", "green,파랑", "--skip-unreadable", "--json")
    scored = json.loads(result.stdout)
    assert (scored["images"], scored["unreadable"], scored["per_class"]["=red"]["images"]) == (7, 1, 0)


@pytest.mark.usefixtures("unwarmed")
def test_dim_and_bright_16_bit_images_are_told_apart(tmp_path):
    random = np.random.default_rng(0)
    for name, level in (("dim", 1000), ("bright", 4000)):
        (tmp_path / "cells" / name).mkdir(parents=True)
        for number in range(15):
            samples = (level * random.uniform(0.8, 1, (32, 32))).astype(np.uint16)
            Image.fromarray(samples).save(tmp_path / "cells" / name / f"{number}.png")
    run = gridsight.train(tmp_path / "cells", model="densenet_bc_10_4", epochs=30, out=tmp_path / "run")
    model, hot = gridsight.load(run.folder, **TORCH), np.full((32, 32), 3600, np.uint16)
    hot[5, 5] = 65535
    assert run.metrics["top1"] == 1
    assert [one.labels[0] for one in model.predict([hot // 4, hot])] == ["dim", "bright"]


def test_false_alarms_count_only_where_somebody_looked_and_not_in_ap(tmp_path):
    box = (0, 0, 20, 20)
    for name in ("cat", "dog"):
        boxes = {f"{name}{at}.jpg": [(name, *box)] for at in range(4)}
        save_images(write_voc(tmp_path / name, boxes), boxes)
    save_images(tmp_path / "empty", [f"{at}.jpg" for at in range(4)])
    card = Card(
        architecture="rfcn_resnet18",
        detector=DetectorSettings(),
        classes=(Category("dog"), Category("cat")),
        resize=WholeImage(64, 64),
        thresholds=(0.1, 0.1),
    )
    data = scoring_data([tmp_path / "cat", tmp_path / "dog"], background=tmp_path / "empty", cards=[card])
    # Both classes everywhere: each labelled image may well hold the animal that its dataset does not label.
    predictions = [
        Detections(
            None, np.array(card.names), np.arange(2), np.float32([best] * 2), np.float32([box] * 2), 80, 60
        )
        for best in [0.9] * 8 + [0.6, 0.5, 0.05, 0.05]
    ]
    evaluation = score(card, data.dataset, data.split, "val", predictions)
    assert (evaluation.images, evaluation.background) == (8, 4)
    assert (evaluation.metrics["ap50"], evaluation.metrics["false_alarms"]) == (pytest.approx(1), 0.5)

    outputs = EvaluationOutputs(card, data.dataset, data.split, predictions, evaluation)
    write_page(tmp_path / "report.html", outputs, analyse(outputs), None)
    assert "false alarms<strong>0.500" in (tmp_path / "report.html").read_text("utf-8")
    fitted = calibrated_card(card, calibrate(outputs).evaluation)
    assert fitted.provenance.validation["false_alarms"] == 0
    assert all(0.6 < threshold <= 0.9 for threshold in fitted.thresholds)
    without = score(card, data.dataset, data.split.subset(range(8)), "val", predictions[:8])
    assert calibrated_card(fitted, without).thresholds == fitted.thresholds
