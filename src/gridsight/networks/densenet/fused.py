"""A dense block on the CPU, with each map stored, measured and differentiated through batch norm once.

A map's batch statistics are the same for all its readers, so a reader adds only a scale and a shift. Its
activated input is not kept but made again on the way back, which leaves memory linear in depth. Readers add
their gradients into one buffer, and the part that flows through the statistics, which is linear in the map,
is added when the map's last reader is done.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gridsight.networks.densenet import kernels
from gridsight.networks.densenet.block import Composite
from gridsight.networks.densenet.kernels import Array

_ROWS_PER_CHUNK, _MOST_CHUNKS = 96, 32


def fused_block(maps: Tensor, layers: list[list[Composite]]) -> Tensor:
    if torch.is_autocast_enabled("cpu") and maps.dtype != torch.float64:
        maps = maps.to(torch.get_autocast_dtype("cpu"))
    parameters = (
        weights
        for layer in layers
        for part in layer
        for weights in (part.norm.weight, part.norm.bias, part.conv.weight)
    )
    return _FusedBlock.apply(maps, layers, *parameters)


class _Affine(NamedTuple):
    """One reader's batch norm, by channel."""

    scale: Array
    shift: Array
    mean: Array
    inverse_deviation: Array
    from_batch: bool
    """Whether the statistics are this batch's, and so carry a gradient."""


class _FusedBlock(torch.autograd.Function):
    @staticmethod
    @kernels.on_torchs_threads()
    def forward(context: Any, maps: Tensor, layers: list[list[Composite]], *parameters: Tensor) -> Tensor:
        learns = any(part.norm.training for layer in layers for part in layer)
        block = _like(maps, maps.shape[1] + sum(layer[-1].conv.out_channels for layer in layers))
        moments = np.zeros((2, block.shape[1]), _real(block))
        affines, inner, filled = [], [], 0
        new = maps.contiguous(memory_format=torch.channels_last)
        for layer in layers:
            channels = slice(filled, filled := filled + new.shape[1])
            block[:, channels] = new
            if learns:
                moments[:, channels] = _moments(new)
            for position, part in enumerate(layer):
                if position == 0:
                    affine, source = _affine(part, moments[:, :filled], block), block
                else:
                    affine, source = _affine(part, _moments(new) if learns else moments, new), new
                    inner += [new] * any(context.needs_input_grad)
                affines.append(affine)
                kernel = part.conv.weight.to(maps.dtype)
                new = torch.convolution(_activated(source, affine), kernel, None, *_geometry(part))
                new = new.contiguous(memory_format=torch.channels_last)  # Only oneDNN gives it so already.
        block[:, filled:] = new
        context.save_for_backward(block, *inner, *parameters)
        context.layers, context.affines = layers, affines
        return block

    @staticmethod
    @once_differentiable
    @kernels.on_torchs_threads()
    def backward(context: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        block, *saved = context.saved_tensors
        affines = list(context.affines)
        inner, parameters = saved[: -3 * len(affines)], saved[-3 * len(affines) :]
        total = _Gradient(block, incoming.clone(memory_format=torch.channels_last))
        gradients: list[Tensor | None] = []
        filled = block.shape[1]
        for layer in reversed(context.layers):
            filled -= layer[-1].conv.out_channels
            outgoing = total.finished(filled, layer[-1].conv.out_channels)
            for position, part in reversed(list(enumerate(layer))):
                affine, kernel = affines.pop(), parameters[3 * len(affines) + 2]
                own = _Gradient(maps := inner.pop(), torch.zeros_like(maps)) if position else total
                wanted = [True, kernel.requires_grad, False]
                to_input, to_kernel, _ = torch.ops.aten.convolution_backward(
                    outgoing,
                    _activated(own.maps, affine),
                    kernel.to(block.dtype),
                    None,
                    *_geometry(part),
                    wanted,
                )
                gradients[:0] = (*own.add(to_input, affine), to_kernel)
                if position:
                    outgoing = own.finished(0, own.maps.shape[1])
        return total.finished(0, filled), None, *gradients


class _Gradient:
    """The gradient of `maps`, as their readers add to it."""

    def __init__(self, maps: Tensor, total: Tensor) -> None:
        self.maps, self._total = maps, total
        self._slope, self._offset = np.zeros((2, maps.shape[1]), _real(maps))

    def add(self, incoming: Tensor, affine: _Affine) -> tuple[Tensor, Tensor]:
        """Add one reader's part. Returns the gradients of its batch norm's weight and bias."""
        rows, partial = _rows(self.maps), _partial_sums(incoming)
        arriving = _rows(incoming.contiguous(memory_format=torch.channels_last))
        kernels.gather_gradient(
            arriving, rows, affine.scale, affine.shift, affine.mean, _rows(self._total), partial
        )
        to_bias, to_weight = partial.sum(axis=0)
        to_weight *= affine.inverse_deviation
        if affine.from_batch:
            slope = affine.scale * affine.inverse_deviation * to_weight / -len(rows)
            self._slope[: len(slope)] += slope
            self._offset[: len(slope)] -= affine.scale * to_bias / len(rows) + slope * affine.mean
        return torch.from_numpy(to_weight), torch.from_numpy(to_bias)

    def finished(self, start: int, channels: int) -> Tensor:
        """The whole gradient of some channels, all of whose readers have been added."""
        out = _like(self.maps, channels)
        kernels.add_linear(
            _rows(self._total), _rows(self.maps), start, self._slope[start:], self._offset[start:], _rows(out)
        )
        return out


def _affine(part: Composite, moments: Array, maps: Tensor) -> _Affine:
    """`moments` are the (2, channels) mean and variance of `maps`, from which a batch norm may learn."""
    norm, real = part.norm, torch.promote_types(maps.dtype, torch.float32)
    assert norm.running_mean is not None
    assert norm.running_var is not None
    assert norm.num_batches_tracked is not None
    if norm.training:
        mean, variance = moments
        count = maps.numel() // maps.shape[1]
        norm.num_batches_tracked += 1
        share = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
        for running, seen in (
            (norm.running_mean, mean),
            (norm.running_var, variance * (count / (count - 1))),
        ):
            running.lerp_(torch.from_numpy(seen).to(running.dtype), share)
    else:
        mean, variance = (
            running.to(real).numpy().copy() for running in (norm.running_mean, norm.running_var)
        )
    inverse_deviation = 1 / np.sqrt(variance + norm.eps)
    scale = norm.weight.detach().to(real).numpy() * inverse_deviation
    return _Affine(
        scale, norm.bias.detach().to(real).numpy() - mean * scale, mean, inverse_deviation, norm.training
    )


def _moments(maps: Tensor) -> Array:
    """(2, channels) the mean and the variance."""
    # Measured from the first pixel, so that a large mean does not drown the variance in rounding.
    origin = maps.detach()[0, :, 0, 0].to(torch.promote_types(maps.dtype, torch.float32)).contiguous().numpy()
    rows, partial = _rows(maps), _partial_sums(maps)
    kernels.sum_powers(rows, origin, partial)
    first, second = partial.sum(axis=0) / len(rows)
    return np.stack((origin + first, np.maximum(second - first * first, 0)))


def _activated(maps: Tensor, affine: _Affine) -> Tensor:
    out = _like(maps, len(affine.scale))
    kernels.activate(_rows(maps), affine.scale, affine.shift, _rows(out))
    return out


def _geometry(part: Composite) -> tuple[Sequence[int], Any, Sequence[int], bool, Sequence[int], int]:
    conv = part.conv
    return conv.stride, conv.padding, conv.dilation, False, conv.output_padding, conv.groups


def _like(maps: Tensor, channels: int) -> Tensor:
    shape = (len(maps), channels, *maps.shape[2:])
    return torch.empty(shape, dtype=maps.dtype, device=maps.device, memory_format=torch.channels_last)


def _rows(maps: Tensor) -> Array:
    """Channels-last maps as the kernels take them, sharing their memory."""
    rows = maps.detach().permute(0, 2, 3, 1).view(-1, maps.shape[1])
    return (rows.view(torch.uint16) if maps.dtype == torch.bfloat16 else rows).numpy()


def _partial_sums(maps: Tensor) -> Array:
    chunks = min(1 + maps.numel() // maps.shape[1] // _ROWS_PER_CHUNK, _MOST_CHUNKS)
    return np.zeros((chunks, 2, maps.shape[1]), _real(maps))


def _real(maps: Tensor) -> type[np.floating[Any]]:
    return np.float64 if maps.dtype == torch.float64 else np.float32
