import csv
import json
import shutil
import socket

import pytest
from PIL import Image

import gridsight
from gridsight.data import read_dataset
from tests.helpers import cli, python


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_train_then_eval_then_export(colours, tmp_path):
    arguments = ["--model", "densenet_bc_10_4", "--epochs", 2, "--set", "augmentation.zoom=[1,1.2]"]
    arguments += ["--set", "augmentation.crop=zoom"]
    (trained,) = lines(cli("train", colours, *arguments, "--json", cwd=tmp_path))
    assert trained["model"] == "runs/colours/model.safetensors"
    assert trained["images_per_second"] > 0
    record = json.loads((tmp_path / "runs" / "colours" / "run.json").read_text())
    assert record["recipe"]["augmentation"]["zoom"] == [1, 1.2]
    assert cli("export", "runs/colours", "--out", "m.onnx", cwd=tmp_path).returncode == 0
    (scored,) = lines(cli("eval", "m.onnx", colours, "--json", cwd=tmp_path))
    assert list(scored)[:6] == ["task", "split", "images", "metrics", "per_class", "seen"]
    assert (scored["task"], scored["split"], scored["images"]) == ("classification", "all", 45)
    assert "파랑" in cli("eval", "m.onnx", colours, cwd=tmp_path).stdout


def test_predict_goes_on_past_an_unreadable_image(classifier, colours, tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"")
    inputs = [colours / "green" / "0.png", tmp_path / "broken.jpg", colours / "=red" / "1.png"]
    result = cli("predict", classifier.folder, *inputs, "--json", "--csv", tmp_path / "answers.csv")
    first, broken, last = lines(result)
    assert result.returncode == 1
    assert [first["image"], broken["image"], last["image"]] == list(map(str, inputs))
    assert (list(first["top"][0]), list(broken)) == (["label", "index", "score"], ["image", "error"])
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["green", "", "'=red"]


def test_a_detector_prints_draws_and_pre_labels(detector, scenes, tmp_path):
    outputs = ["--draw", tmp_path / "drawn", "--voc", tmp_path / "voc", "--yolo", tmp_path / "yolo"]
    found = lines(cli("predict", detector.folder, scenes / "val", "--json", *outputs))
    assert list(found[0]) == ["image", "width", "height", "detections"]
    assert list(found[0]["detections"][0]) == ["label", "score", "box"]
    assert Image.open(tmp_path / "drawn" / "009.jpg").size == (480, 360)
    for labels in ("voc", "yolo"):
        split = next(iter(read_dataset(tmp_path / labels, scenes / "val").splits.values()))
        assert len(split.boxes) == sum(len(line["detections"]) for line in found)


def test_drawing_replaces_only_earlier_drawings(classifier, colours, tmp_path):
    photos = shutil.copytree(colours / "green", tmp_path / "photos")
    for _ in range(2):
        assert (
            len(lines(cli("predict", classifier.folder, ".", "--draw", "drawn", "--json", cwd=photos))) == 15
        )
    assert cli("predict", classifier.folder, photos, "--draw", photos).returncode == 2
    assert (photos / "0.png").read_bytes() == (colours / "green" / "0.png").read_bytes()


def test_models():
    (entries,) = lines(cli("models", "--json"))
    by_name = {entry["name"]: entry for entry in entries}
    assert by_name["vgg16"]["parameters"] == 138_357_544
    assert by_name["rfcn_resnet101"]["task"] == "detection"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent", "absent: No such"),
        ("train empty", "empty: "),
        ("predict resnet18 absent.jpg", "absent.jpg: no such file"),
        ("predict resnet18 empty", "empty: holds no images"),
        ("predict densnet121 a.png", "Did you mean 'densenet121'?"),
        ("predict empty a.png", "empty: holds no model.safetensors"),
        ("predict a.png a.png", "a.png: is not a model file"),
        ("predict rfcn_resnet18 a.png", "has no published weights"),
        ("export resnet18 --out a.png", "must end in .onnx"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2(arguments, message, tmp_path):
    (tmp_path / "empty").mkdir()
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    result = cli(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_an_unreachable_hub_gets_one_line_and_exit_2(colours, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        result = cli("predict", "resnet18", colours, HF_ENDPOINT=hub, HF_HOME=tmp_path, HF_HUB_CACHE=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "timm/resnet18.tv_in1k: cannot be downloaded" in result.stderr


def test_help_imports_nothing_heavy():
    code = "import sys, gridsight.cli; print({'numpy', 'torch', 'PIL'} & set(sys.modules))"
    assert python("-c", code).stdout.strip() == "set()"


def test_the_demo_leaves_pictures(tmp_path):
    shown = gridsight.demo(tmp_path, minutes=0.1)
    assert "person" in shown.found.labels
    assert "military uniform" in shown.photo.labels
    assert [Image.open(path).width for path in shown.pictures] == [512, 512, 480, 480, 480]


def test_shards_divide_the_input_between_them(classifier, colours):
    def images(*options):
        printed = cli("predict", classifier.folder, colours, "--json", *options).stdout
        return [json.loads(line)["image"] for line in printed.splitlines()]

    whole = images()
    assert [images("--shard", f"{index}/2") for index in (0, 1)] == [whole[::2], whole[1::2]]
    assert "from 0 to N - 1" in cli("predict", classifier.folder, colours, "--shard", "2/2").stderr
