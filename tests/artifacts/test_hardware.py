import numpy as np
import pytest
import torch

import gridsight
from gridsight.artifacts.hardware import Hardware
from tests.helpers import assert_same_detections


@pytest.mark.parametrize("native", [False, True])
def test_bf16_is_chosen_only_where_it_is_native(native, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    assert Hardware.choose("cpu").bf16 == native
    assert not Hardware.choose("cpu", "float32").bf16


def test_bf16_is_not_emulated_where_pytorch_is_held_to_avx2(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    assert not Hardware.choose("cpu").bf16


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that is counted but does not work")
def test_a_gpu_that_pytorch_cannot_use_gives_the_cpu_and_one_line(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert Hardware.choose().device.type == "cpu"
    (line,) = caplog.text.splitlines()
    assert "Using the CPU, because this PyTorch cannot use the GPU" in line
    with pytest.raises(gridsight.GridsightError, match=r"cannot use that GPU .*--device cpu"):
        Hardware.choose("cuda")


def test_several_ranks_on_a_mac_share_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [str(Hardware.choose(rank=rank).device) for rank in (None, 0, 1)] == ["mps", "cpu", "cpu"]
    with pytest.raises(gridsight.GridsightError, match="mps: is one device"):
        Hardware.choose("mps", rank=1)


def test_an_absent_device_is_named():
    with pytest.raises(gridsight.GridsightError, match="cuda:99: no such device here"):
        Hardware.choose("cuda:99")


@pytest.mark.gpu
def test_a_classifier_trains_on_the_gpu_and_agrees_with_the_cpu(colours, tmp_path):
    run = gridsight.train(colours, model="densenet_bc_10_4", epochs=40, out=tmp_path)
    assert run.metrics["top1"] == 1
    images = sorted(colours.glob("*/0.png"))
    assert gridsight.load(run.folder).engine.name == "torch"
    on_gpu, on_cpu = (
        gridsight.load(run.folder, engine="torch", device=device, precision="float32").predict(images)
        for device in ("cuda", "cpu")
    )
    for ours, expected in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours.scores, expected.scores, atol=1e-5)


@pytest.mark.gpu
def test_a_detector_trains_on_the_gpu_and_agrees_with_the_cpu(scenes, tmp_path):
    run = gridsight.train(scenes, weights="none", epochs=50, size=224, out=tmp_path)
    assert run.metrics["ap50"] > 0.8
    images = sorted((scenes / "val").iterdir())
    on_gpu, on_cpu = (
        gridsight.load(run.folder, engine="torch", device=device, precision="float32").predict(
            images, threshold=0
        )
        for device in ("cuda", "cpu")
    )
    for ours, expected in zip(on_gpu, on_cpu, strict=True):
        assert_same_detections(ours, expected, pixels=0.05, score=1e-3)
