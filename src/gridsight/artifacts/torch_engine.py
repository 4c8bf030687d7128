"""The engine for GPUs, and for validation during training: PyTorch runs the graph itself."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware, threads_within_quota
from gridsight.core.arrays import Pixels
from gridsight.core.threads import TORCH_LOCK
from gridsight.inference.engines import Outputs, require_size

# On a CPU, larger batches fall out of the cache; a GPU needs them to be kept busy.
_PIXELS_PER_CPU_BATCH = 8 * 224 * 224
_PIXELS_PER_GPU_BATCH = 64 * 224 * 224
_BATCHES_AHEAD = 4


class TorchEngine:
    name = "torch"

    def __init__(self, graph: Graph, hardware: Hardware) -> None:
        self._graph = hardware.place(graph).eval()
        self._hardware = hardware

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        on_cpu = self._hardware.device.type == "cpu"
        return in_batches(self._run_batch, images, _PIXELS_PER_CPU_BATCH if on_cpu else _PIXELS_PER_GPU_BATCH)

    def _run_batch(self, batch: list[Pixels]) -> Iterable[Outputs]:
        require_size([self._graph.network.backbone.fixed_size] * 2, batch[0].shape)
        pixels = torch.from_numpy(np.stack(batch)).to(self._hardware.device)
        with (
            TORCH_LOCK,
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
        return zip(*arrays, strict=True)


def in_batches(
    run: Callable[[list[Pixels]], Iterable[Outputs]], images: Iterable[Pixels], most_pixels: int
) -> Iterator[Outputs]:
    """Each image's outputs in order, from batches of one shape and at most `most_pixels`.

    Images wait for others of their shape, since padding them to a common one would change their outputs.
    """
    waiting: dict[tuple[int, ...], dict[int, Pixels]] = {}  # The shape that has waited longest comes first.
    finished: dict[int, Outputs] = {}
    unanswered: deque[tuple[int, int]] = deque()

    def flush(shape: tuple[int, ...]) -> Iterator[Outputs]:
        batch = waiting.pop(shape)
        finished.update(zip(batch, run(list(batch.values())), strict=True))
        while unanswered and unanswered[0][0] in finished:
            yield finished.pop(unanswered.popleft()[0])

    for index, image in enumerate(images):
        waiting.setdefault(image.shape, {})[index] = image
        unanswered.append((index, pixels := image.shape[0] * image.shape[1]))
        if (len(waiting[image.shape]) + 1) * pixels > most_pixels:
            yield from flush(image.shape)
        while sum(size for _, size in unanswered) > _BATCHES_AHEAD * most_pixels:
            yield from flush(next(iter(waiting)))
    while waiting:
        yield from flush(next(iter(waiting)))


@contextmanager
def _true_float32() -> Iterator[None]:
    """Unless told not to, cuDNN rounds float32 to TF32's ten bits. The switch is global, hence the lock."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before
