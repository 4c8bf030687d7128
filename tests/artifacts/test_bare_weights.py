import re

import pytest
import timm
import torch
import torchvision
from torch import nn

from gridsight import GridsightError
from gridsight.artifacts.bare_weights import load_checkpoint
from gridsight.artifacts.weights import filled, first_difference
from gridsight.networks import backbone_spec, build


def with_distinct_norms(network):
    """Fresh batch norms are all alike, and would hide two that were mixed up."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight, layer.running_var):
                nn.init.uniform_(values, 0.5, 1)
            for values in (layer.bias, layer.running_mean):
                nn.init.normal_(values, std=0.1)
    return network.eval()


def assert_same_logits(ours, theirs, side=64):
    images = torch.randn(1, 3, side, side)
    with torch.no_grad():
        torch.testing.assert_close(ours.eval()(images), theirs(images), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "side"), [("vgg19_bn", 224), ("resnet34", 64), ("resnet101", 64), ("densenet161", 64)]
)
def test_timms_names_are_translated(name, side):
    theirs = with_distinct_norms(timm.create_model(name))
    with torch.device("meta"):
        ours = build(name)
    tensors = backbone_spec(name).weight_names(theirs.state_dict(), ours)
    assert first_difference(ours, tensors) is None
    assert_same_logits(filled(ours, tensors), theirs, side)


def test_an_old_data_parallel_densenet_loads(tmp_path):
    theirs = with_distinct_norms(torchvision.models.densenet121(num_classes=7))
    state = {
        "module." + re.sub(r"(denselayer\d+\.(?:norm|conv))(\d)", r"\1.\2", name): tensor
        for name, tensor in theirs.state_dict().items()
        if "num_batches" not in name
    }
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "old.pth")
    graph = load_checkpoint(tmp_path / "old.pth")
    assert (graph.card.architecture, len(graph.card.classes)) == ("densenet121", 7)
    assert not graph.card.knows(["0", "1"])  # Or numbered folders would inherit these outputs.
    assert_same_logits(graph.network, theirs)


def test_a_checkpoint_with_a_tensor_missing_is_refused(tmp_path):
    state = torchvision.models.resnet18().state_dict()
    del state["layer3.1.bn2.bias"]
    torch.save(state, tmp_path / "partial.pth")
    with pytest.raises(GridsightError, match=r"partial\.pth: its tensors fit none"):
        load_checkpoint(tmp_path / "partial.pth")


@pytest.mark.parametrize(
    "save", [lambda path: torch.save(nn.ReLU(), path), lambda path: path.write_text("hello")]
)
def test_anything_but_plain_tensors_is_refused(save, tmp_path):
    save(tmp_path / "other.pth")
    with pytest.raises(GridsightError, match=r"other\.pth: is not a checkpoint of plain tensors"):
        load_checkpoint(tmp_path / "other.pth")
