import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional as F

import gridsight
from gridsight.artifacts.export_cache import export_slot
from gridsight.artifacts.hub import weights_file
from gridsight.artifacts.locate import locate
from gridsight.core.card import Category
from gridsight.core.files import first_new
from gridsight.data import training_data
from gridsight.inference.cache import find
from gridsight.training.pretrained import load_pretrained
from gridsight.training.recipes.detector import DETECTOR
from gridsight.training.run_folder import default_folders
from gridsight.training.tasks import make_graph
from gridsight.training.tasks.detection import DetectionTask
from tests.helpers import COLOURS, context_for, write_colours

TINY = {"model": "densenet_bc_10_4", "device": "cpu"}


def test_a_classifier_takes_its_classes_from_the_data_and_holds_out_a_fifth(classifier):
    assert locate(classifier.folder).card.names == list(COLOURS)
    assert all(1 <= scores["images"] <= 6 for scores in classifier.validation.per_class.values())
    assert classifier.metrics["top1"] == 1


def test_the_detector_learns_and_eval_repeats_its_score(detector, scenes):
    assert detector.metrics["ap50"] > 0.8
    assert gridsight.evaluate(detector.folder, scenes).metrics == pytest.approx(detector.metrics, abs=0.03)


def test_the_best_model_is_kept_with_its_thresholds_and_a_warm_cache(detector):
    stored, history = (
        locate(detector.folder),
        json.loads((detector.folder / "run.json").read_text())["history"],
    )
    assert stored.card.provenance.validation["ap"] == max(entry["ap"] for entry in history)
    best = [scores["best_threshold"] for scores in detector.validation.per_class.values()]
    assert stored.card.thresholds == pytest.approx(best, abs=1e-4)
    assert find(export_slot(stored))


@pytest.mark.usefixtures("unwarmed")
def test_a_seed_repeats_a_run_and_leaves_the_callers_generator_alone(colours, tmp_path):
    state, pythons = torch.get_rng_state(), random.getstate()
    runs = [
        gridsight.train(colours, epochs=2, seed=seed, out=tmp_path / str(n), **TINY)
        for n, seed in enumerate((1, 1, 2))
    ]
    first, again, other = (run.model_path.read_bytes() for run in runs)
    assert first == again != other
    assert torch.get_rng_state().equal(state)
    assert random.getstate() == pythons


@pytest.mark.usefixtures("unwarmed")
@pytest.mark.parametrize("per_class", [1, 2, 7])
def test_tiny_datasets_train_in_float32(per_class, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    data = write_colours(tmp_path / "data", per_class)
    run = gridsight.train(data, epochs=1, settings={"batch_size": 17}, out=tmp_path / "run", **TINY)
    assert all(weights.isfinite().all() for weights in load_file(run.model_path).values())


@pytest.mark.usefixtures("unwarmed")
def test_a_skipped_image_is_a_warning_in_python_too(tmp_path, caplog):
    (write_colours(tmp_path / "data") / "green" / "0.png").write_bytes(b"")
    with caplog.at_level("WARNING", "gridsight"):
        gridsight.train(tmp_path / "data", epochs=1, out=tmp_path / "run", **TINY)
    assert "skipped 1 missing or unreadable image" in caplog.messages


@pytest.mark.usefixtures("unwarmed")
def test_one_class_of_300_tiny_boxes_sets_the_size_and_the_caps(tmp_path):
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for number in range(3):
        Image.new("RGB", (400, 300), (number * 50, 0, 0)).save(tmp_path / f"{number}.png")
        rows += [
            f"{number}.png,dot,{x},{y},{x + 12},{y + 12}"
            for x in range(0, 400, 20)
            for y in range(0, 300, 20)
        ]
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    card = locate(
        gridsight.train(tmp_path / "boxes.csv", epochs=1, out=tmp_path / "run", device="cpu").folder
    ).card
    assert card.resize.short_side > 500
    assert min(card.detector.proposals, card.detector.detections) >= 600


@pytest.mark.usefixtures("unwarmed")
@pytest.mark.parametrize("good_steps", [0, 7])
def test_a_loss_that_is_not_finite_never_reaches_the_model_file(good_steps, colours, tmp_path, monkeypatch):
    honest, factors = F.cross_entropy, iter([1] * good_steps + [np.nan] * 99)
    monkeypatch.setattr(F, "cross_entropy", lambda *given, **named: honest(*given, **named) * next(factors))
    if good_steps:
        run = gridsight.train(colours, epochs=5, out=tmp_path, **TINY)
        assert all(weights.isfinite().all() for weights in load_file(run.model_path).values())
    else:
        with pytest.raises(gridsight.GridsightError, match="stopped being finite"):
            gridsight.train(colours, epochs=5, out=tmp_path, **TINY)
        assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("unwarmed")
def test_weights_that_overflow_are_not_saved(colours, tmp_path):
    settings = {"optimiser.rate": 1e30, "batch_size": 64}
    with pytest.raises(gridsight.GridsightError, match="finite"):
        gridsight.train(colours, epochs=1, settings=settings, out=tmp_path, **TINY)
    assert not list(tmp_path.iterdir())


def test_a_detector_is_fine_tuned_on_new_classes_or_on_some_of_its_own(detector):
    start = load_pretrained("detection", None, detector.folder)
    trained = start.graph.network

    def network_for(*names):
        card = replace(start.card, classes=tuple(map(Category, names)), thresholds=(0.5,) * len(names))
        return make_graph(card, start.graph, DETECTOR).network

    new = network_for("cat", "dog", "bird", "fish")
    assert new.box_maps.weight.equal(trained.box_maps.weight)
    assert not new.score_maps.bias.any()
    per_class = trained.score_maps.bias.unflatten(0, (5, -1))
    star = 1 + start.card.names.index("star")
    assert network_for("star").score_maps.bias.equal(per_class[[0, star]].flatten())


def test_a_long_run_starts_from_the_backbone_inside_detr(scenes, monkeypatch):
    monkeypatch.setattr("gridsight.training.tasks.detection_selection._suits_dinov2", lambda _: False)
    data = training_data(scenes, seed=0)
    short, long = (DetectionTask.choose_model(context_for(data, minutes), None, None) for minutes in (2, 60))
    assert short == (None, None)
    assert DetectionTask.choose_model(context_for(data, 60), "rfcn_resnet50", None) == long
    start = load_pretrained("detection", *long)
    theirs = load_file(weights_file("facebook/detr-resnet-50"))
    ours = start.graph.network.backbone.stages[4][2].branch[2].conv.weight
    assert start.architecture == "rfcn_resnet50"
    assert ours.equal(theirs["model.backbone.conv_encoder.model.layer4.2.conv3.weight"])


def test_another_run_is_never_overwritten(classifier, colours, tmp_path, monkeypatch):
    with pytest.raises(gridsight.GridsightError, match="already holds a model"):
        gridsight.train(colours, out=classifier.folder)
    monkeypatch.chdir(tmp_path)
    assert [str(first_new(default_folders(colours))) for _ in "ab"] == ["runs/colours", "runs/colours-2"]
    assert next(default_folders(Path("caf\udce9.zip"))) == Path("runs/caf_")
    monkeypatch.chdir(shutil.copytree(colours, tmp_path / "mine"))
    for data in (Path(), Path("labels.csv")):
        assert next(default_folders(data)) == Path("runs/mine")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"minutes": 1, "epochs": 1}, "not both"),
        ({"recipe": "tutorial"}, "not a recipe for classification"),
        ({"model": "densenet_bc_10_4", "settings": {"batch_size": 1}}, "at least 2"),
        ({"size": 64, "settings": {"size": 32}}, "given as both 64 and 32"),
        ({"model": "resnet18.a1_in1k", "weights": "none"}, "would not be used"),
        ({"minutes": 0}, "above 0"),
        ({"model": "rfcn_resnet18"}, "labelled for classification, which needs resnet18"),
        ({"model": "resnet50", "weights": "resnet18"}, "holds a resnet18"),
    ],
)
def test_contradictions_are_refused_before_anything_is_written(arguments, message, colours, tmp_path):
    with pytest.raises(gridsight.GridsightError, match=message):
        gridsight.train(colours, out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()
