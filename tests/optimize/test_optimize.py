import pytest

import gridsight
from gridsight.optimize import optimize, trials
from gridsight.optimize.candidates import Candidate
from tests.helpers import cli


@pytest.fixture
def untimed(monkeypatch):
    """Each model that is measured counts as faster than the last, so that no test rests on a clock."""
    speeds = iter(range(100, 10_000, 100))
    for module in (optimize, trials):
        monkeypatch.setattr(module, "images_per_second", lambda *_, **__: next(speeds))


@pytest.mark.usefixtures("untimed")
def test_a_detector_is_written_with_what_eval_then_measures(detector, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(Candidate, "fewer_proposals", lambda _: [50])
    monkeypatch.setattr(Candidate, "smaller_sides", lambda _: [192])
    result = gridsight.optimize(detector.folder, scenes, tmp_path / "fast.onnx", max_drop=30)
    card = gridsight.load(result.path).card
    assert result.changes == card.provenance.optimised == ("int8", "50 proposals", "192 pixels")
    assert (card.detector.proposals, card.resize.short_side) == (50, 192)
    assert gridsight.evaluate(result.path, scenes).metrics == pytest.approx(result.after.metrics, abs=1e-3)
    assert result.after.metrics["ap50"] > 0.7
    assert result.after.megabytes < result.before.megabytes / 3


@pytest.mark.usefixtures("untimed")
def test_a_classifier_is_judged_on_the_images_that_its_run_held_out(classifier, colours, tmp_path):
    result = gridsight.optimize(classifier.folder, colours, tmp_path / "fast.onnx", max_drop=0)
    assert (result.changes, result.images) == (("int8",), classifier.validation.images)
    # The calibration error moves with rounding. One image more or less would move an accuracy far more.
    assert [result.before.metrics, result.after.metrics] == [pytest.approx(classifier.metrics, abs=0.03)] * 2


def test_when_nothing_passes_the_plain_export_is_written(classifier, colours, tmp_path):
    result = cli("optimize", classifier.folder, colours, "--out", tmp_path / "fast.onnx", "--minutes", 0.01)
    assert (result.returncode, "is the plain export" in result.stdout) == (0, True), result.stderr
    plain = gridsight.export(classifier.folder, tmp_path / "plain.onnx")
    assert (tmp_path / "fast.onnx").read_bytes() == plain.read_bytes()


def test_mistakes_are_named_before_any_work(classifier, colours, scenes, tmp_path):
    export, out = gridsight.export(classifier.folder, tmp_path / "plain.onnx"), tmp_path / "fast.onnx"
    for model, data, target, options, message in (
        (export, colours, out, {}, "needs the model file"),
        (classifier.folder, scenes, out, {}, "is labelled for detection"),
        (classifier.folder, colours, tmp_path / "fast.bin", {}, "must end in .onnx"),
        (classifier.folder, colours, export / "fast.onnx", {}, "cannot be written"),
        (classifier.folder, colours, out, {"max_drop": -1}, "from 0 to 100"),
        (classifier.folder, colours, out, {"minutes": float("nan")}, "above 0"),
    ):
        with pytest.raises(gridsight.GridsightError, match=message):
            gridsight.optimize(model, data, target, **options)
    assert not out.exists()
