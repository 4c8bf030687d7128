"""Batch norm and ReLU on the CPU, forwards and backwards, in as few passes over the maps as they allow."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gridsight.networks.densenet import kernels
from gridsight.networks.densenet.kernels import Array

_ROWS_PER_CHUNK, _MOST_CHUNKS = 96, 32


class Maps:
    """A channels-last tensor, and its memory as the kernels take it."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor = tensor.contiguous(memory_format=torch.channels_last)
        stored = tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor.detach()
        self.channels = tensor.shape[1]
        self.rows: Array = stored.numpy().transpose(0, 2, 3, 1).reshape(-1, self.channels)
        self.real = np.float64 if tensor.dtype == torch.float64 else np.float32

    def blank(self, channels: int) -> Self:
        images, _, height, width = self.tensor.shape
        shape, dtype = (images, channels, height, width), self.tensor.dtype
        return type(self)(torch.empty(shape, dtype=dtype, device="cpu", memory_format=torch.channels_last))

    def moments(self) -> Array:
        """(2, channels) the mean and the variance."""
        # Measured from the first pixel, so that a large mean does not drown the variance in rounding.
        origin, partial = self.numbers(self.tensor[0, :, 0, 0]), self.partial_sums(self.channels)
        kernels.sum_powers(self.rows, origin, partial)
        first, second = partial.sum(axis=0) / len(self.rows)
        return np.array((origin + first, np.maximum(second - first * first, 0)))

    def numbers(self, values: Tensor) -> Array:
        """A copy, in the precision of the kernels' arithmetic."""
        return (values.float() if values.itemsize == 2 else values).detach().numpy().astype(self.real)

    def partial_sums(self, channels: int) -> Array:
        return np.zeros((min(1 + len(self.rows) // _ROWS_PER_CHUNK, _MOST_CHUNKS), 2, channels), self.real)


class Passage(NamedTuple):
    """What a gradient leaves behind on its way through a batch norm, by channel."""

    to_weight: Tensor
    to_bias: Tensor
    line: Array
    """(2, channels) the part that flows through the statistics is the maps times a slope, plus an offset."""


class Reader:
    """One batch norm and its ReLU at one step, as a scale and a shift of the first channels of some maps."""

    def __init__(self, norm: nn.BatchNorm2d, maps: Maps, moments: Array | None = None) -> None:
        """Updates the running statistics. `moments` are those of `maps`, if they are known already."""
        means, variances, batches = norm.running_mean, norm.running_var, norm.num_batches_tracked
        assert means is not None
        assert variances is not None
        assert batches is not None
        self._from_batch = norm.training
        if norm.training:
            self._mean, variance = maps.moments() if moments is None else moments
            unbiased = variance * (len(maps.rows) / (len(maps.rows) - 1))
            batches += 1
            share = 1 / int(batches) if norm.momentum is None else norm.momentum
            for running, seen in ((means, self._mean), (variances, unbiased)):
                running.lerp_(torch.from_numpy(seen).to(running.dtype), share)
        else:
            self._mean, variance = maps.numbers(means), maps.numbers(variances)
        self._inverse_deviation = 1 / np.sqrt(variance + norm.eps)
        self._scale = maps.numbers(norm.weight) * self._inverse_deviation
        self._shift = maps.numbers(norm.bias) - self._mean * self._scale

    def activated(self, maps: Maps) -> Tensor:
        out = maps.blank(len(self._scale))
        kernels.activate(maps.rows, self._scale, self._shift, out.rows)
        return out.tensor

    def add_gradient(self, incoming: Maps, maps: Maps, total: Maps | None) -> Passage:
        """Add all but the passage's `line` to `total`, the gradient of `maps` from all their readers."""
        scale, partial = self._scale, maps.partial_sums(incoming.channels)
        kernels.gather_gradient(
            incoming.rows, maps.rows, scale, self._shift, self._mean, total and total.rows, partial
        )
        to_bias, to_weight = partial.sum(axis=0)
        to_weight *= self._inverse_deviation
        share = scale * (self._from_batch / -len(maps.rows))
        slope = share * self._inverse_deviation * to_weight
        line = np.array((slope, share * to_bias - slope * self._mean))
        return Passage(torch.from_numpy(to_weight), torch.from_numpy(to_bias), line)

    def whole_gradient(self, incoming: Maps, maps: Maps) -> tuple[Tensor, Passage]:
        """The gradient of `maps` that have no other reader."""
        passage, out = self.add_gradient(incoming, maps, None), maps.blank(maps.channels)
        kernels.pass_gradient(incoming.rows, maps.rows, self._scale, self._shift, *passage.line, out.rows)
        return out.tensor, passage


class NormRelu(torch.autograd.Function):
    @staticmethod
    @kernels.on_torchs_threads()
    def forward(context: Any, tensor: Tensor, norm: nn.BatchNorm2d, *parameters: Tensor) -> Tensor:
        """`parameters` are the weight and the bias of `norm`."""
        maps = Maps(tensor)
        context.reader = Reader(norm, maps)
        context.save_for_backward(maps.tensor)
        return context.reader.activated(maps)

    @staticmethod
    @once_differentiable
    @kernels.on_torchs_threads()
    def backward(context: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        outgoing, passage = context.reader.whole_gradient(Maps(incoming), Maps(*context.saved_tensors))
        return outgoing, None, passage.to_weight, passage.to_bias
