import onnx
import pytest
import torch
from safetensors.torch import load_file

import gridsight
from gridsight.artifacts.checksums import CHECKSUM_KEY
from gridsight.artifacts.tensors import load_tensors, save_tensors


@pytest.fixture(params=["model.safetensors", "model.onnx"])
def file(request, classifier, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".onnx":
        return gridsight.export(classifier.folder, path)
    path.write_bytes(classifier.model_path.read_bytes())
    return path


def test_one_changed_bit_of_a_weight_is_refused_even_with_a_warm_cache(file, classifier):
    gridsight.load(file)
    content = bytearray(file.read_bytes())
    content[content.index(load_file(classifier.model_path)["output.bias"].numpy().tobytes())] ^= 1
    file.write_bytes(content)
    with pytest.raises(gridsight.GridsightError, match="is damaged"):
        gridsight.load(file)


def test_a_changed_card_or_a_zeroed_half_is_refused(file):
    content = file.read_bytes()
    for damaged in (
        content.replace(b"green", b"greem"),
        content[: len(content) // 2].ljust(len(content), b"\0"),
    ):
        file.write_bytes(damaged)
        with pytest.raises(gridsight.GridsightError, match="is damaged"):
            gridsight.load(file)


def test_an_export_opens_after_a_plain_resaving_and_after_an_edit_that_follows_the_advice(
    classifier, tmp_path
):
    model = onnx.load(path := gridsight.export(classifier.folder, tmp_path / "model.onnx"))
    onnx.save(model, path)
    card = gridsight.load(path).card
    model.doc_string = "edited"
    assert model.metadata_props.pop().key == CHECKSUM_KEY
    onnx.save(model, path)
    assert gridsight.load(path).card == card


def test_the_same_tensors_give_the_same_bytes_which_safetensors_reads(tmp_path):
    tensors, path = (
        {"b": torch.arange(3.0).double(), "a": torch.ones(5, dtype=torch.uint8)},
        tmp_path / "file",
    )
    contents = set()
    for _ in range(5):
        save_tensors(tensors, dict.fromkeys("uvwxyz", "파랑"), path)
        contents.add(path.read_bytes())
    assert len(contents) == 1
    for read in (load_file, load_tensors):
        torch.testing.assert_close(read(path), tensors)
