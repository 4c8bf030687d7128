import numpy as np
import pytest
import timm
import torch
from timm.data import create_transform, resolve_model_data_config

import gridsight
from gridsight.artifacts.locate import locate
from gridsight.artifacts.published import imagenet_classes
from gridsight.core.drawing import matplotlib_file
from gridsight.core.images import decode

PHOTO = decode(matplotlib_file("sample_data/grace_hopper.jpg")).image


@pytest.mark.parametrize(
    ("name", "theirs", "engines"),
    [
        ("vgg16", "vgg16.tv_in1k", ["torch"]),
        ("densenet121", "densenet121.tv_in1k", ["torch", "openvino", "onnxruntime"]),
        ("resnet50", "resnet50.tv_in1k", ["torch", "openvino"]),
        ("timm/resnet18.a1_in1k", "resnet18.a1_in1k", ["torch"]),
    ],
)
def test_logits_are_timms(name, theirs, engines):
    reference = timm.create_model(theirs, pretrained=True).eval()
    with torch.no_grad():
        expected = reference(create_transform(**resolve_model_data_config(reference))(PHOTO)[None])[0]
    for engine in engines:
        model = gridsight.load(name, engine=engine, precision="float32", device="cpu")
        ((logits, _),) = model.engine.run([model.card.resize.prepare(PHOTO).pixels])
        np.testing.assert_allclose(logits, expected, atol=1e-3, rtol=0)


def test_the_classes_are_imagenets():
    reference = timm.data.ImageNetInfo()
    classes = imagenet_classes()
    assert [category.id for category in classes] == list(reference.label_names())
    assert len({category.name for category in classes}) == 1000
    assert all(c.name.split(" (")[0] in reference.label_name_to_description(c.id) for c in classes)


def test_densenet_scores_what_it_should_on_photos_labelled_by_wordnet_id(shared):
    evaluation = gridsight.evaluate("densenet121", shared / "photos")
    assert (evaluation.split, evaluation.images) == ("all", 500)
    assert evaluation.metrics["top1"] == pytest.approx(0.90, abs=0.015)


def test_every_exif_orientation_gets_the_same_answer(shared):
    results = gridsight.load("densenet121").predict(sorted((shared / "images" / "exif").glob("*.jpg")))
    assert len(results) == 9
    assert len({result.labels[0] for result in results}) == 1


@pytest.mark.parametrize("path", ["runs/typo", "tests/typo", "a/b/c", "best.onnx", "owner/model.safetensors"])
def test_a_mistyped_path_is_not_sent_to_the_hub(path, monkeypatch, tmp_path):
    (tmp_path / "tests").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gridsight.artifacts.locate.from_hub", pytest.fail)
    with pytest.raises(gridsight.GridsightError, match="no such file or folder"):
        locate(path)
