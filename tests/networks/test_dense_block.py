import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torchvision.models.densenet import _DenseBlock

from gridsight.networks import build
from gridsight.networks.densenet import DenseBlock, DenseNet
from gridsight.networks.densenet.block import Composite, Transition


def twins(*, bottleneck, dilation=1, dtype=torch.float64):
    """A fused block and a plain one, with the same random weights and statistics."""
    torch.manual_seed(0)
    fused = DenseBlock(10, 4, 6, bottleneck=bottleneck, dropout=0, dilation=dilation, fused=True).to(dtype)
    for norm in fused.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for values in (norm.weight, norm.bias, norm.running_mean):
                nn.init.normal_(values)
            nn.init.uniform_(norm.running_var, 0.5, 2)
    plain = copy.deepcopy(fused)
    plain.fused = False
    return fused, plain


def outcome(block, maps):
    """The output, every gradient and every running statistic after one step."""
    maps = maps.clone().requires_grad_()
    output = block(maps)
    output.backward(torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output.dtype))
    return [output, maps.grad, *(weights.grad for weights in block.parameters()), *block.buffers()]


@pytest.mark.parametrize("mode", ["training", "evaluation", "mixed"])
@pytest.mark.parametrize(("bottleneck", "dilation"), [(True, 1), (False, 1), (True, 2)])
def test_the_fused_block_equals_the_plain_one_in_float64(bottleneck, dilation, mode):
    blocks, maps = twins(bottleneck=bottleneck, dilation=dilation), 3 + torch.randn(5, 10, 9, 7).double()
    for block in blocks:
        block.train(mode != "evaluation")
        if mode == "mixed":
            block.layers[1].eval().requires_grad_(False)
    ours, expected = (outcome(block, maps) for block in blocks)
    assert "Fused" in ours[0].grad_fn.name()
    torch.testing.assert_close(ours, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("training", [True, False])
def test_a_whole_fused_network_equals_the_plain_one_in_float64(training):
    networks = []
    for fused in (True, False):
        torch.manual_seed(0)
        networks.append(DenseNet((2, 2), growth=4, fused=fused).classifier(3).double().train(training))
    maps = torch.randn(3, 3, 37, 30).double()
    torch.testing.assert_close(*(outcome(network, maps) for network in networks), rtol=1e-9, atol=1e-9)


def test_threads_do_not_change_the_statistics():
    maps, before, outcomes = torch.randn(6, 10, 16, 16), torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            block = twins(bottleneck=False, dtype=torch.float32)[0]
            outcome(block, maps)
            outcomes.append(list(block.layers[0].buffers()))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*outcomes, rtol=0, atol=0)


def test_both_equal_torchvisions_block():
    ours, _ = twins(bottleneck=True)
    theirs = _DenseBlock(4, 10, bn_size=4, growth_rate=6, drop_rate=0).double()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    maps = torch.randn(3, 10, 6, 6).double()
    torch.testing.assert_close(outcome(ours, maps), outcome(theirs, maps))


def test_in_bf16_it_is_as_close_to_the_truth_as_the_plain_one():
    maps = torch.randn(8, 10, 12, 12)
    truth = outcome(twins(bottleneck=True)[1], maps.double())
    with torch.autocast("cpu", torch.bfloat16):
        results = [outcome(block, maps.bfloat16()) for block in twins(bottleneck=True, dtype=torch.float32)]
    fused, plain = (
        sum(
            (one - true).double().norm() / true.double().norm()
            for one, true in zip(result, truth, strict=True)
        )
        for result in results
    )
    assert fused < 1.3 * plain


def test_what_it_keeps_for_the_way_back_is_linear_in_depth():
    def kept(layers):
        block = DenseBlock(24, layers, 12, bottleneck=True, dropout=0, dilation=1, fused=True)
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel() * (len(t) == 2)), id):
            block(torch.randn(2, 24, 8, 8))
        return sum(sizes)

    assert kept(30) - kept(20) == kept(20) - kept(10) == 10 * 2 * 8 * 8 * (12 + 48)


def test_a_value_that_is_not_finite_stays_so():
    maps = torch.randn(2, 10, 4, 4)
    maps[0, 0, 0, 0] = torch.nan
    with torch.autocast("cpu", torch.bfloat16):
        assert twins(bottleneck=True, dtype=torch.float32)[0].eval()(maps)[0, 10:].isnan().any()


def test_a_transition_may_pool_first():
    transition, maps = Transition(8, 4, dropout=0, fused=True).double(), torch.randn(2, 8, 7, 6).double()
    torch.testing.assert_close(transition(maps), F.avg_pool2d(Composite.forward(transition, maps), 2))


def test_dropout_follows_every_convolution_but_the_first(monkeypatch):
    rates = []
    monkeypatch.setattr(F, "dropout", lambda maps, rate: rates.append(rate) or maps)
    network = build("densenet_bc_16_4", dropout=0.2)
    network.eval()(torch.randn(2, 3, 32, 32))
    assert not rates
    network.train()(torch.randn(2, 3, 32, 32))
    assert rates == [0.2] * (sum(isinstance(layer, nn.Conv2d) for layer in network.modules()) - 1)


def test_it_works_where_pytorch_has_no_onednn(monkeypatch):
    """Convolutions then go to NNPACK, whose results are less exact and not channels last."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    maps = torch.randn(16, 10, 8, 8)
    ours, expected = (outcome(block, maps) for block in twins(bottleneck=True, dtype=torch.float32))
    for one, other in zip(ours, expected, strict=True):
        assert (one - other).float().norm() <= 0.01 * other.float().norm()
