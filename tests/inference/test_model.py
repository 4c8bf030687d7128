import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import gridsight
from gridsight.artifacts.export_cache import export_slot
from gridsight.artifacts.locate import locate
from tests.helpers import COLOURS, python, write_colours


@pytest.fixture(scope="module", params=["openvino", "torch", "onnxruntime"])
def model(request, classifier):
    return gridsight.load(classifier.folder, engine=request.param, device="cpu")


def test_a_path_a_picture_and_an_array_get_one_answer(model, colours):
    path = colours / "green" / "0.png"
    results = [
        model.predict(source) for source in (path, str(path), Image.open(path), np.asarray(Image.open(path)))
    ]
    assert {tuple(result.scores) for result in results} == {tuple(results[0].scores)}
    assert results[0].labels[0] == "green"
    assert results[0].scores.sum() == pytest.approx(1)
    assert model.predict([]) == []


def test_a_stream_keeps_its_order_around_unreadable_images(model, colours):
    paths = sorted(colours.glob("*/*.png"))
    for place in (0, 7, 8, 99):
        paths.insert(place, colours / "missing" / "a.png")
    results = list(model.stream(iter(paths)))
    assert [result.source for result in results] == paths
    answers = ["missing" if isinstance(result, gridsight.Failure) else result.labels[0] for result in results]
    assert answers == [path.parent.name for path in paths]
    with pytest.raises(gridsight.UnreadableImage, match=r"a\.png"):
        model.predict(paths)


def test_threads_can_share_a_model(model, colours):
    batches = [sorted((colours / name).iterdir()) for name in COLOURS] * 3
    with ThreadPoolExecutor(4) as pool:
        for paths, results in zip(batches, pool.map(model.predict, batches), strict=True):
            assert {result.labels[0] for result in results} == {paths[0].parent.name}


def test_scores_go_by_class_name_and_an_absent_class_has_none(classifier, tmp_path):
    shutil.rmtree(write_colours(tmp_path, per_class=2) / "=red")
    evaluation = gridsight.evaluate(classifier.folder, tmp_path)
    assert evaluation.metrics["top1"] == 1
    assert evaluation.per_class["=red"]["top1"] is None


def test_scoring_stops_at_an_unknown_class_an_unreadable_image_or_the_wrong_task(
    classifier, scenes, tmp_path
):
    (write_colours(tmp_path, per_class=2) / "green" / "0.png").write_bytes(b"")
    with pytest.raises(gridsight.GridsightError, match=r"0\.png: the file is empty"):
        gridsight.evaluate(classifier.folder, tmp_path)
    (tmp_path / "green").rename(tmp_path / "gren")
    with pytest.raises(
        gridsight.GridsightError, match=r"'gren', which the model lacks\. Did you mean 'green'"
    ):
        gridsight.evaluate(classifier.folder, tmp_path)
    with pytest.raises(gridsight.GridsightError, match="labelled for detection"):
        gridsight.evaluate(classifier.folder, scenes)


def test_boxes_are_in_the_upright_originals_pixels(detector, scenes, tmp_path):
    scene, model = Image.open(scenes / "val" / "000.jpg"), gridsight.load(detector.folder)
    exif = Image.Exif()
    exif[0x0112] = 6
    scene.resize((1920, 1440)).transpose(Image.Transpose.ROTATE_90).save(
        tmp_path / "big.jpg", exif=exif, quality=95
    )
    small, big = model.predict([scene, tmp_path / "big.jpg"])
    assert (big.width, big.height) == big.draw().size == (1920, 1440)
    assert np.abs(big.boxes / 4 - small.boxes[0]).max(axis=1).min() < 3


def test_a_detector_reports_down_to_its_cards_thresholds(detector, scenes):
    model, image = gridsight.load(detector.folder), scenes / "val" / "000.jpg"
    everything = model.predict(image, threshold=0)
    wanted = everything.scores >= np.array(model.card.thresholds)[everything.indices]
    assert 0 < wanted.sum() < len(everything)
    np.testing.assert_array_equal(model.predict(image).boxes, everything.boxes[wanted])


def test_the_cache_follows_content_and_mends_itself(classifier, colours, tmp_path):
    copy = shutil.copy(classifier.model_path, tmp_path / "copy.safetensors")
    entry = export_slot(locate(copy)).parent
    assert entry == export_slot(locate(classifier.folder)).parent
    for derived in entry.iterdir():
        content = derived.read_bytes()
        derived.unlink()
        derived.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert gridsight.load(copy).predict(colours / "green" / "0.png").labels[0] == "green"
    copy.write_bytes(copy.read_bytes()[:-4] + b"\1\2\3\4")
    assert export_slot(locate(copy)).parent != entry


@pytest.mark.usefixtures("unwarmed")
def test_one_detector_scores_alike_on_every_form_of_the_same_labels(shared, tmp_path):
    root = shared / "voc100"
    forms = [
        "coco/instances_default.json",
        "coco-large-ids/instances_v2.json",
        "cvat/annotations.xml",
        "darknet",
    ]
    quick = {"epochs": 2, "size": 128, "frozen_stages": 4, "validations": 1}
    run = gridsight.train(root / forms[0], images=root / "images", settings=quick, out=tmp_path, device="cpu")
    model = gridsight.load(run.folder, engine="torch")
    scores = [
        gridsight.evaluate(model, root / form, images=root / "images").metrics["ap50"] for form in forms
    ]
    assert scores[0] > 0
    assert scores == pytest.approx([scores[0]] * 4, abs=0.005)


INTERRUPTED = """
import gc, signal, sys, gridsight
models = [gridsight.load(sys.argv[1], engine="openvino") for _ in range(3)]
for model in models:
    model.predict(sys.argv[2])
del model
while models:
    models.pop(0)
    gc.collect()
signal.raise_signal(signal.SIGINT)
"""


def test_ctrl_c_still_works_after_models_are_freed(classifier, colours):
    assert (
        "KeyboardInterrupt"
        in python("-c", INTERRUPTED, classifier.folder, colours / "green" / "0.png").stderr
    )


def test_features_are_what_the_last_layer_reads(classifier, detector, colours):
    images = sorted(colours.glob("*/0.png"))
    model = gridsight.load(classifier.folder, precision="float32")
    tensors, features = load_file(classifier.model_path), model.features(images)
    logits = features @ tensors["output.weight"].T + tensors["output.bias"]
    best = [result.scores[0] for result in model.predict(images)]
    np.testing.assert_allclose(np.exp(logits).max(1) / np.exp(logits).sum(1), best, atol=1e-4)
    assert gridsight.features(detector.folder, images[0]).shape == (512,)


def test_results_show_themselves_in_a_notebook(model, classifier, colours):
    shown = model.predict(colours / "green" / "0.png")._repr_jpeg_()
    assert Image.open(io.BytesIO(shown)).size == (48, 40)
    assert (
        f"<td>파랑</td><td>{classifier.validation.per_class['파랑']['top1']:.3f}</td>"
        in classifier._repr_html_()
    )


def test_images_of_many_sizes_share_one_compiled_model(detector):
    model = gridsight.load(detector.folder, device="cpu")
    model.predict([np.zeros((200, width, 3), np.uint8) for width in range(100, 500, 80)])
    assert len(model.engine._compiled) == 1
