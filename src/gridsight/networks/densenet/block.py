"""The dense block as the paper defines it. On a CPU, `fused` computes the same with far less work."""

import sys
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.core.threads import TORCH_LOCK, after_fork

_kernels_usable = True


def _leave_the_kernels() -> None:
    """Numba ends a forked child that uses the threads which its parent started."""
    global _kernels_usable
    _kernels_usable = "numba" not in sys.modules


after_fork(_leave_the_kernels)


def can_fuse(maps: Tensor, norms: Iterable[nn.Module]) -> bool:
    """A tracer must see operators, and a layer that the user has replaced must be called."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or type(maps) is not Tensor:
        return False
    return (
        _kernels_usable
        and maps.is_cpu
        and torch.float16 not in (maps.dtype, torch.get_autocast_dtype("cpu"))
        and maps.numel() > maps.shape[1]
        and all(type(norm) is nn.BatchNorm2d for norm in norms)
    )


def norm_relu(norm: nn.BatchNorm2d, maps: Tensor, *, fused: bool) -> Tensor:
    if fused and can_fuse(maps, [norm]):
        from gridsight.networks.densenet.batch_norm import NormRelu  # Numba takes a moment to import.

        return NormRelu.apply(maps, norm, norm.weight, norm.bias)
    return norm(maps).relu_()


class Composite(nn.Module):
    """The paper's composite function: batch norm, ReLU, convolution and, if asked for, dropout."""

    def __init__(self, inputs: int, outputs: int, kernel: int, dropout: float, dilation: int = 1) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(inputs)
        self.conv = nn.Conv2d(inputs, outputs, kernel, 1, dilation * (kernel // 2), dilation, bias=False)
        self.dropout = dropout

    @property
    def drops(self) -> bool:
        return self.training and self.dropout > 0

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.conv(self.norm(maps).relu_())
        return F.dropout(maps, self.dropout) if self.drops else maps


class Transition(Composite):
    """A 1x1 composite, then 2x2 average pooling."""

    def __init__(self, inputs: int, outputs: int, dropout: float, *, fused: bool) -> None:
        super().__init__(inputs, outputs, 1, dropout)
        self.fused = fused

    def forward(self, maps: Tensor) -> Tensor:
        if self.drops:
            return F.avg_pool2d(super().forward(maps), 2)
        # Both are linear, so pooling can come first and leave the convolution a quarter of the work.
        return self.conv(F.avg_pool2d(norm_relu(self.norm, maps, fused=self.fused), 2))


class DenseBlock(nn.Module):
    """Every layer reads all the maps before it and adds `growth` of its own."""

    def __init__(
        self,
        inputs: int,
        layers: int,
        growth: int,
        *,
        bottleneck: bool,
        dropout: float,
        dilation: int,
        fused: bool,
    ) -> None:
        super().__init__()
        self.inputs, self.growth, self.width, self.fused = inputs, growth, inputs + layers * growth, fused
        narrow = 4 * growth
        self.layers = nn.ModuleList(
            nn.Sequential(
                Composite(channels, narrow, 1, dropout), Composite(narrow, growth, 3, dropout, dilation)
            )
            if bottleneck
            else nn.Sequential(Composite(channels, growth, 3, dropout, dilation))
            for channels in range(inputs, self.width, growth)
        )

    def composites(self) -> list[list[Composite]]:
        """Each layer's, in order."""
        return [[part for part in layer.children() if isinstance(part, Composite)] for layer in self.layers]

    def forward(self, maps: Tensor) -> Tensor:
        """(N, inputs, H, W) to (N, width, H, W)."""
        layers = self.composites()
        parts = [part for layer in layers for part in layer]
        if (
            self.fused
            and can_fuse(maps, (part.norm for part in parts))
            and all(type(part.conv) is nn.Conv2d and not part.drops for part in parts)
        ):
            with TORCH_LOCK:  # Numba must not be imported while another thread traces a network.
                from gridsight.networks.densenet.fused import fused_block

            return fused_block(maps, layers)
        features = [maps]
        for layer in self.layers:
            features.append(layer(torch.cat(features, dim=1)))
        return torch.cat(features, dim=1)
