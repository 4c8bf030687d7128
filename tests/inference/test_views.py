import json

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image
from torchvision.ops import batched_nms
from torchvision.transforms import functional as transforms

import gridsight
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph, save_model
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square
from gridsight.inference.views import Views
from gridsight.networks import build_for
from tests.helpers import cli

NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(90, 150, 3), dtype=np.uint8))
CARD = Card(architecture="vgg11_lrn", classes=tuple(map(Category, "abc")), resize=Square(64, 72))


def saved(card, path, seed=0):
    torch.manual_seed(seed)
    network = build_for(card)
    torch.nn.init.normal_(network.output.weight, std=0.1)
    save_model(Graph(network, card), path)
    return path


@pytest.fixture(scope="module")
def vgg(tmp_path_factory):
    return saved(CARD, tmp_path_factory.mktemp("vgg") / "vgg.safetensors")


@pytest.fixture(scope="module")
def expected(vgg):
    """Each protocol at two scales, written out with torchvision's transforms."""
    graph = load_graph(locate(vgg))

    @torch.no_grad()
    def mean_softmax(pictures):
        return torch.cat([graph(torch.tensor(np.array(one))[None])[0].softmax(1) for one in pictures]).mean(0)

    wholes = [transforms.resize(NOISE, scale) for scale in (72, 96)]
    mirrored = wholes + [transforms.hflip(whole) for whole in wholes]
    grid = [
        transforms.crop(whole, row * (whole.height - 64) // 4, column * (whole.width - 64) // 4, 64, 64)
        for whole in mirrored
        for row in range(5)
        for column in range(5)
    ]
    results = {
        "center": mean_softmax(transforms.center_crop(whole, 64) for whole in wholes),
        "ten-crop": mean_softmax(crop for whole in wholes for crop in transforms.ten_crop(whole, 64)),
        "dense": mean_softmax(mirrored),
        "multi-crop": mean_softmax(grid),
    }
    return results | {"dense+multi-crop": (results["dense"] + results["multi-crop"]) / 2}


def by_class(result):
    return result.scores[np.argsort(result.labels)]


@pytest.mark.parametrize("engine", ["torch", "openvino", "onnxruntime"])
def test_every_protocol_on_every_engine(engine, vgg, expected):
    model = gridsight.load(vgg, engine=engine, precision="float32", device="cpu")
    assert (expected["dense"] - expected["multi-crop"]).abs().max() > 5e-3
    for views, probabilities in expected.items():
        result = model.predict(NOISE, views=views, scales=[72, 96])
        np.testing.assert_allclose(by_class(result), probabilities, atol=1e-4, err_msg=views)


def test_the_papers_multi_crop_has_150_views():
    card = replace(CARD, resize=Square(224, 256))
    groups = Views("multi-crop", (256, 384, 512)).of(NOISE, card).groups
    assert [view.shape for group in groups for view in group] == [(224, 224, 3)] * 150


def test_dense_evaluation_of_a_sliver_is_bounded():
    ((whole, _),) = Views("dense").of(Image.new("RGB", (20, 4000)), CARD).groups
    assert whole.shape == (8 * 72, 72, 3)


def test_an_ensemble_averages_by_class_name(vgg, tmp_path):
    card = Card(architecture="resnet_8_1", classes=tuple(map(Category, "cab")), resize=Square(32, 32))
    other = saved(card, tmp_path / "other.safetensors")
    alone = [by_class(gridsight.load(one, engine="torch").predict(NOISE)) for one in (vgg, other)]
    fused = gridsight.load(vgg, ensemble=[other], engine="torch")
    first, missing, last = fused.stream(iter([NOISE, tmp_path / "absent.png", NOISE]))
    assert isinstance(missing, gridsight.Failure)
    for result in (first, last):
        np.testing.assert_allclose(by_class(result), np.mean(alone, axis=0), atol=5e-3)


def test_a_detectors_scales_are_joined_by_nms(detector, scenes):
    model, image = gridsight.load(detector.folder), scenes / "val" / "000.jpg"
    each = [model.predict(image, scales=[scale], threshold=0.1) for scale in (192, 288)]
    boxes, scores, labels = (
        torch.tensor(np.concatenate([getattr(one, name) for one in each]))
        for name in ("boxes", "scores", "indices")
    )
    kept = batched_nms(boxes, scores, labels, model.card.detector.nms)
    assert 0 < len(kept) < len(boxes)
    np.testing.assert_allclose(
        model.predict(image, scales=[192, 288], threshold=0.1).boxes, boxes[kept], atol=1e-3
    )


def test_what_cannot_be_done_is_named(vgg, classifier, detector):
    model, finder = (gridsight.load(one, engine="torch") for one in (vgg, detector.folder))
    for attempt, message in [
        (lambda: model.predict(NOISE, scales=[48]), "must be from 64 to"),
        (lambda: model.predict(NOISE, views="five-crop"), "choose from center"),
        (lambda: finder.predict(NOISE, views="dense"), "no 'dense' views"),
        (lambda: model.fused_with([finder]), "only classifiers"),
        (lambda: model.fused_with([gridsight.load(classifier.folder)]), "only one has the class '=red'"),
    ]:
        with pytest.raises(gridsight.GridsightError, match=message):
            attempt()


def test_the_command_line_takes_them_on_predict_and_eval(classifier, colours):
    options = ["--views", "dense+multi-crop", "--scales", "32,40", "--ensemble", classifier.folder, "--json"]
    image = colours / "green" / "0.png"
    wanted = gridsight.load(classifier.folder).predict(image, views="dense+multi-crop", scales=[32, 40])
    top = json.loads(cli("predict", classifier.folder, image, *options).stdout)["top"]
    assert [entry["score"] for entry in top] == pytest.approx(wanted.scores, abs=1e-5)
    assert json.loads(cli("eval", classifier.folder, colours, *options).stdout)["metrics"]["top1"] == 1
    assert "--scales 32;40" in cli("predict", classifier.folder, image, "--scales", "32;40").stderr
