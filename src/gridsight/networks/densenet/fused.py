"""A dense block on the CPU, with each map stored, measured and differentiated through batch norm once.

A map's batch statistics are the same for all its readers, so a reader adds only a scale and a shift. Its
activated input is not kept but made again on the way back, which leaves memory linear in depth. Readers add
their gradients into one buffer, and the part that flows through the statistics, which is linear in the map,
is added when the map's last reader is done.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gridsight.networks.densenet import kernels
from gridsight.networks.densenet.batch_norm import Maps, Reader
from gridsight.networks.densenet.block import Composite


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


class _FusedBlock(torch.autograd.Function):
    @staticmethod
    @kernels.on_torchs_threads()
    def forward(context: Any, tensor: Tensor, layers: list[list[Composite]], *parameters: Tensor) -> Tensor:
        learns, new = any(layer[0].norm.training for layer in layers), Maps(tensor)
        block = new.blank(new.channels + sum(layer[-1].conv.out_channels for layer in layers))
        moments = np.zeros((2, block.channels), block.real)
        context.layers, context.readers, context.geometries = layers, [], []
        inner, weights, filled = [], [], 0
        for layer in layers:
            channels = slice(filled, filled := filled + new.channels)
            block.tensor[:, channels] = new.tensor
            if learns:
                moments[:, channels] = new.moments()
            for position, part in enumerate(layer):
                source = new if position else block
                reader = Reader(part.norm, source, None if position else moments[:, :filled])
                kernel, geometry = part.conv.weight.to(tensor.dtype), _geometry(part.conv)
                new = Maps(torch.convolution(reader.activated(source), kernel, None, *geometry))
                if any(context.needs_input_grad):
                    inner += [source.tensor] if position else []
                    weights.append(kernel)
                    context.readers.append(reader)
                    context.geometries.append(geometry)
        block.tensor[:, filled:] = new.tensor
        context.save_for_backward(block.tensor, *inner, *weights)
        return block.tensor

    @staticmethod
    @once_differentiable
    @kernels.on_torchs_threads()
    def backward(context: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        saved, at = context.saved_tensors, len(context.readers)
        block, inner, weights = Maps(saved[0]), list(saved[1:-at]), saved[-at:]
        learning = context.needs_input_grad[4::3]
        total = Maps(incoming.clone(memory_format=torch.channels_last))
        line = np.zeros((2, block.channels), block.real)

        def finished(start: int, channels: int) -> Tensor:
            """The whole gradient of some channels, all of whose readers have been added."""
            out = block.blank(channels)
            kernels.add_linear(total.rows, block.rows, start, line[0, start:], line[1, start:], out.rows)
            return out.tensor

        gradients: list[Tensor | None] = []
        filled = block.channels
        for layer in reversed(context.layers):
            growth = layer[-1].conv.out_channels
            outgoing = finished(filled := filled - growth, growth)
            for position in reversed(range(len(layer))):
                at -= 1
                reader, source = context.readers[at], Maps(inner.pop()) if position else block
                to_input, to_kernel, _ = torch.ops.aten.convolution_backward.default(
                    outgoing,
                    reader.activated(source),
                    weights[at],
                    None,
                    *context.geometries[at],
                    [True, learning[at], False],
                )
                if position:
                    outgoing, passage = reader.whole_gradient(Maps(to_input), source)
                else:
                    passage = reader.add_gradient(Maps(to_input), block, total)
                    line[:, :filled] += passage.line
                del to_input
                gradients[:0] = (passage.to_weight, passage.to_bias, to_kernel)
        return finished(0, filled), None, *gradients


def _geometry(conv: nn.Conv2d) -> tuple[Sequence[int], Any, Sequence[int], bool, Sequence[int], int]:
    return conv.stride, conv.padding, conv.dilation, False, conv.output_padding, conv.groups
