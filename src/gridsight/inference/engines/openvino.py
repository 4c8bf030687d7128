"""The default engine on a CPU."""

import contextlib
import ctypes
import functools
import itertools
import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gridsight.core.arrays import Pixels
from gridsight.core.card import Card
from gridsight.core.choices import Precision
from gridsight.core.errors import GridsightError
from gridsight.core.resize import Square
from gridsight.core.telemetry import import_openvino
from gridsight.core.threads import ProcessLock, after_fork, cpu_quota
from gridsight.inference.cache import digest, find, optional, store
from gridsight.inference.engines import Outputs, require_size
from gridsight.inference.engines.export_file import ExportFile
from gridsight.inference.engines.unsigned import with_unsigned_activations

ov = import_openvino()

type Shape = tuple[int, ...]

_IMAGES_WORTH_COMPILING = 100
"""A form for one shape is a tenth faster, and takes about as long to compile as it saves on this many."""
_MOST_STATIC_SHAPES = 3
"""Each holds its own copy of the weights."""
_INLINE = "INLINE"
"""In place of a performance hint: all on the caller's thread, for a forked child that has lost the rest."""
_threads_lost = False


class OpenVinoEngine:
    name = "openvino"

    def __init__(self, export: Path | bytes, card: Card, precision: Precision, cache: Path) -> None:
        """`cache` is a folder, for this export alone, where compiled forms are kept between processes."""
        self._export, self._card, self._precision, self._cache = ExportFile(export), card, precision, cache
        self._crop = (card.resize.size, card.resize.size, 3) if isinstance(card.resize, Square) else None
        self._static: set[Shape] = {self._crop} if self._crop else set()
        self._seen: Counter[Shape] = Counter()
        self._compiled: dict[tuple[str, Shape | None], Any] = {}
        self._idle: dict[tuple[str, Shape | None], list[Any]] = defaultdict(list)
        self._lock = ProcessLock()
        self._callers: set[object] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._export.for_another_process(), self._card, self._precision, self._cache)

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        self._callers.add(caller := object())
        try:
            images = iter(images)
            first = list(itertools.islice(images, 2))
            alone = len(first) == len(self._callers) == 1
            yield from self._run(itertools.chain(first, images), _hint(alone=alone))
        finally:
            self._callers.discard(caller)

    def _run(self, images: Iterable[Pixels], hint: str) -> Iterator[Outputs]:
        running: deque[tuple[list[Any], Any]] = deque()

        def finish_oldest() -> Outputs:
            pool, request = running.popleft()
            outputs = _finish(request)
            pool.append(request)
            return outputs

        most_running = 0
        for pixels in images:
            shape = self._static_shape(pixels.shape)
            model = self._compiled_for(hint, shape)
            # The spare requests wait in line, so that no core idles while Python hands over a result.
            most_running = most_running or 2 * model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
            if len(running) >= most_running:
                yield finish_oldest()
            with self._lock:
                pool = self._idle[hint, shape]
                request = pool.pop() if pool else model.create_infer_request()
            request.start_async(np.ascontiguousarray(pixels[None]))
            running.append((pool, request))
        while running:
            yield finish_oldest()

    def warm(self) -> None:
        """Compile now what later processes would otherwise compile."""
        self._compiled_for(_hint(alone=True), self._crop)

    def _compiled_for(self, hint: str, shape: Shape | None) -> Any:
        with self._lock:
            if (hint, shape) not in self._compiled:
                self._compiled[hint, shape] = self._compile(hint, shape)
            return self._compiled[hint, shape]

    def _static_shape(self, shape: Shape) -> Shape | None:
        """`shape`, if it has or has now earned a compiled form of its own. All other shapes share one."""
        with self._lock:
            if shape not in self._static and len(self._static) < _MOST_STATIC_SHAPES:
                self._seen[shape] += 1
                seen = self._seen[shape]
                if seen >= _IMAGES_WORTH_COMPILING or (seen == 1 and find(self._slot(shape))):
                    self._static.add(shape)
            return shape if shape in self._static else None

    def _slot(self, shape: Shape | None) -> Path:
        # A home folder can be shared by machines with different processors.
        processor = _core().get_property("CPU", "FULL_DEVICE_NAME")
        target = (ov.__version__, processor, _isa_cap(), self._precision, shape)
        return self._cache / f"{digest(repr(target).encode())}.openvino"

    def _compile(self, hint: str, shape: Shape | None) -> Any:
        core, config, slot = _core(), _config(hint, self._precision), self._slot(shape)
        if blob := find(slot):
            with contextlib.suppress(RuntimeError):  # One that this processor refuses is made again below.
                return core.import_model(ov.tensor_from_file(str(blob)), "CPU", config)
        try:
            model = core.read_model(with_unsigned_activations(self._export.read()))
            sizes = [size.get_length() if size.is_static else None for size in model.input().partial_shape]
            require_size(sizes[1:3], shape or (0, 0))
            model.reshape([1, *(shape or (-1, -1, 3))])
            compiled = core.compile_model(model, "CPU", config)
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise GridsightError(
                f"{self._export.name}: OpenVINO cannot run it ({cause}); try another --engine"
            ) from error
        with optional():
            store(slot, lambda path: path.write_bytes(compiled.export_model().getbuffer()))
        return compiled


def compile_in_memory(export: bytes) -> Callable[[Pixels], Outputs]:
    """A function from one image of any size to the outputs of a graph that is not worth caching."""
    config = _config(_hint(alone=True), "auto")
    request = _core().compile_model(_core().read_model(export), "CPU", config).create_infer_request()

    def run(pixels: Pixels) -> Outputs:
        request.start_async(np.ascontiguousarray(pixels[None]))
        return _finish(request)

    return run


def _hint(*, alone: bool) -> str:
    """One image is done soonest on all cores together; many, with an image on each few cores."""
    return _INLINE if _threads_lost else "LATENCY" if alone else "THROUGHPUT"


def _config(hint: str, precision: Precision) -> dict[str, object]:
    config: dict[str, object] = {"PERFORMANCE_HINT": hint}
    if hint == _INLINE:
        config = {"NUM_STREAMS": 0, "INFERENCE_NUM_THREADS": 1}
    elif (quota := cpu_quota()) is not None:
        config["INFERENCE_NUM_THREADS"] = quota
    # On Arm the default is float16 throughout, box arithmetic included.
    native = _core().get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16
    # OpenVINO chooses bf16 by the processor, and then crashes if oneDNN has been told to use less of it.
    allowed = not _isa_cap().startswith(("SSE", "AVX")) or any(
        name in _isa_cap() for name in ("BF16", "FP16", "AMX", "AVX10")
    )
    if precision == "float32" or not (native and allowed):
        config["INFERENCE_PRECISION_HINT"] = "f32"
    return config


def _isa_cap() -> str:
    return os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()


def _leave_the_threads() -> None:
    """OpenVINO keeps one pool for the process. Using it, or freeing it at exit, would hang a forked child."""
    global _threads_lost
    if _core.cache_info().currsize:
        _threads_lost = True
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_core()))


after_fork(_leave_the_threads)


@functools.cache
def _core() -> Any:
    """One, and never freed. Each sets a signal stack, and freeing two out of order makes Ctrl-C a crash."""
    return ov.Core()


def _finish(request: Any) -> Outputs:
    request.wait()
    return tuple(tensor.data[0].copy() for tensor in request.output_tensors)
