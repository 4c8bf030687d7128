"""The engine for GPUs, and for validation during training: PyTorch runs the graph itself."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware, threads_within_quota
from gridsight.core.arrays import Pixels
from gridsight.inference.engines import Outputs

# On a CPU, larger batches fall out of the cache; a GPU needs them to be kept busy.
_PIXELS_PER_CPU_BATCH = 8 * 224 * 224
_PIXELS_PER_GPU_BATCH = 64 * 224 * 224

_one_batch_at_a_time = threading.Lock()


class TorchEngine:
    name = "torch"

    def __init__(self, graph: Graph, hardware: Hardware) -> None:
        self._graph = hardware.place(graph).eval()
        self._hardware = hardware

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        most_pixels = _PIXELS_PER_CPU_BATCH if self._hardware.device.type == "cpu" else _PIXELS_PER_GPU_BATCH
        for batch in _batches_of_one_shape(images, most_pixels):
            pixels = torch.from_numpy(np.stack(batch)).to(self._hardware.device)
            with (
                _one_batch_at_a_time,
                torch.inference_mode(),
                threads_within_quota(),
                self._hardware.autocast(),
                self._hardware.explaining_memory(lambda: "choose smaller --scales, or another --device"),
                _true_float32(),
            ):
                outputs = self._graph(pixels)
            arrays = [
                (output.float() if output.is_floating_point() else output).cpu().numpy() for output in outputs
            ]
            yield from zip(*arrays, strict=True)


def _batches_of_one_shape(images: Iterable[Pixels], most_pixels: int) -> Iterator[list[Pixels]]:
    batch: list[Pixels] = []
    for image in images:
        if batch and image.shape != batch[0].shape:
            yield batch
            batch = []
        batch.append(image)
        if (len(batch) + 1) * image.shape[0] * image.shape[1] > most_pixels:
            yield batch
            batch = []
    if batch:
        yield batch


@contextmanager
def _true_float32() -> Iterator[None]:
    """Unless told not to, cuDNN rounds float32 to TF32's ten bits. The switch is global, hence the lock."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before
