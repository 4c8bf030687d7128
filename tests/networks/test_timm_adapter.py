import pytest
import timm
import torch
from safetensors.torch import load_file

from gridsight import GridsightError, load
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph, save_model
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square
from gridsight.networks import backbone_spec, build, build_for

CONVOLUTIONAL = ["mobilenetv3_small_050", "test_convnext", "test_efficientnet", "repvgg_a0", "test_resnet"]
TRANSFORMERS = ["test_vit", "test_vit3"]


@pytest.mark.parametrize("name", [*CONVOLUTIONAL, *TRANSFORMERS, "swin_tiny_patch4_window7_224"])
def test_a_wrapped_network_gives_timms_own_logits(name):
    theirs, ours = timm.create_model(name, num_classes=4).eval(), build(f"timm/{name}", 4).eval()
    ours.load_state_dict(backbone_spec(f"timm/{name}").weight_names(theirs.state_dict(), ours))
    images = torch.randn(1, *theirs.pretrained_cfg["input_size"])
    with torch.no_grad():
        torch.testing.assert_close(ours(images), theirs(images))
    in_stages = [weights for stage in ours.backbone.stages for weights in stage.parameters()]
    assert len(ours.backbone.stages) == len(ours.backbone.widths)
    assert sorted(map(id, in_stages)) == sorted(map(id, ours.backbone.parameters()))


@pytest.mark.parametrize("name", [*CONVOLUTIONAL, "test_vit"])
def test_a_backbone_gives_the_maps_that_it_declares_and_has_no_idle_weights(name):
    backbone = backbone_spec(f"timm/{name}").design.backbone()
    maps = backbone(torch.randn(2, 3, 64, 96))
    declared = zip(backbone.widths, backbone.strides, strict=True)
    assert [one.shape[1:] for one in maps] == [(w, 64 // s, 96 // s) for w, s in declared]
    assert len(backbone(torch.randn(2, 3, 64, 96), 2)) == 2
    maps[-1].sum().backward()
    assert [key for key, weights in backbone.named_parameters() if weights.grad is None] == []


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("timm/test_convnex", {}, "Did you mean 'test_convnext'"),
        ("timm/hf-hub:someone/model", {}, "no such model"),
        ("timm/swin_tiny_patch4_window7_224", {"size": 160}, "--size 224"),
        ("rfcn_timm/swin_tiny_patch4_window7_224", {}, "cannot carry a detector"),
        ("timm/test_resnet", {"dropout": 0.1}, "no dropout"),
        ("rfcn_resnet18", {"detector": {"binz": 3}}, "bins"),
    ],
)
def test_what_cannot_work_is_refused(name, options, message):
    with pytest.raises(GridsightError, match=message), torch.device("meta"):
        build(name, **options)


def test_a_stored_model_notices_that_timm_has_changed(tmp_path, monkeypatch):
    card = Card(architecture="timm/test_vit", classes=(Category("a"), Category("b")), resize=Square(64, 64))
    graph, path = Graph(build_for(card), card).eval(), tmp_path / "model.safetensors"
    save_model(graph, path)
    pixels = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    torch.testing.assert_close(load_graph(locate(path))(pixels), graph(pixels))
    monkeypatch.setattr(torch.nn.GELU, "forward", lambda self, inputs: inputs.sigmoid())
    with pytest.raises(GridsightError, match="install the timm that it was made with"):
        load_graph(locate(path))


def test_dinov2_is_timms_conversion_of_the_same_weights():
    hub = pytest.importorskip("huggingface_hub")
    theirs = timm.create_model("vit_small_patch14_dinov2")
    theirs.load_state_dict(
        load_file(hub.hf_hub_download("timm/vit_small_patch14_dinov2.lvd142m", "model.safetensors"))
    )
    ours = build("rfcn_dinov2_small", 3, pretrained=True, detector={"width": 8}).backbone.model
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_network_without_classes_gives_features_and_refuses_to_predict(colours):
    model, image = load("dinov2_small", engine="torch"), colours / "green" / "0.png"
    assert model.features(image).shape == (768,)
    with pytest.raises(GridsightError, match="has no classes yet"):
        model.predict(image)


def test_published_weights_fill_a_classifier_or_a_detectors_backbone():
    whole, fresh = (build("resnet18", classes, pretrained=True) for classes in (None, 1000))
    detector = build("rfcn_resnet18", 3, pretrained=True, detector={"width": 8})
    published = load_file(locate("resnet18").path)
    assert torch.equal(whole.output.weight, published["fc.weight"])
    assert not torch.equal(fresh.output.weight, published["fc.weight"])
    for network in (whole, fresh, detector):
        assert torch.equal(
            network.backbone.stages[4][1].branch[1].conv.weight, published["layer4.1.conv2.weight"]
        )


def test_on_a_cpu_only_the_depthwise_convolutions_train_in_float32():
    network, types = build("timm/mobilenetv3_small_050", classes=2), {True: set(), False: set()}
    for layer in network.backbone.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda conv, _, output: types[conv.groups > 1].add(output.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        network(torch.zeros(2, 3, 32, 32))
    assert types == {True: {torch.float32}, False: {torch.bfloat16}}
