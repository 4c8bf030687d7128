"""The default engine on a CPU."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gridsight.core.arrays import Pixels
from gridsight.core.choices import Precision
from gridsight.core.errors import GridsightError
from gridsight.core.files import replacing
from gridsight.core.telemetry import import_openvino
from gridsight.inference.cache import digest, make_room, optional
from gridsight.inference.engines import Outputs

ov = import_openvino()


class OpenVinoEngine:
    name = "openvino"

    def __init__(self, export: Path, precision: Precision, cache: Path) -> None:
        """`cache` is a folder, for this export alone, where compiled forms are kept between processes."""
        self._export, self._precision, self._cache = export, precision, cache
        self._compiled: dict[str, Any] = {}
        self._lock = threading.Lock()

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        images = iter(images)
        first = list(itertools.islice(images, 2))
        if not first:
            return
        # One image is done soonest on all cores together; many, with an image on each few cores.
        model = self._compiled_for("LATENCY" if len(first) == 1 else "THROUGHPUT")
        # The spare requests wait in line, so that no core idles while Python hands over a result.
        most_running = 2 * model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        running: deque[Any] = deque()
        for pixels in itertools.chain(first, images):
            if len(running) < most_running:
                request = model.create_infer_request()
            else:
                request = running.popleft()
                yield _finish(request)
            request.start_async(pixels[None])
            running.append(request)
        yield from map(_finish, running)

    def warm(self) -> None:
        """Compile now what later processes would otherwise compile."""
        self._compiled_for("LATENCY")

    def _compiled_for(self, hint: str) -> Any:
        with self._lock:
            if hint not in self._compiled:
                self._compiled[hint] = self._compile(hint)
            return self._compiled[hint]

    def _compile(self, hint: str) -> Any:
        core = ov.Core()
        config = {"PERFORMANCE_HINT": hint}
        # On Arm the default is float16 throughout, box arithmetic included.
        if (
            self._precision == "float32"
            or core.get_property("CPU", "INFERENCE_PRECISION_HINT") != ov.Type.bf16
        ):
            config["INFERENCE_PRECISION_HINT"] = "f32"
        # A home folder can be shared by machines with different processors.
        target = (ov.__version__, core.get_property("CPU", "FULL_DEVICE_NAME"), self._precision)
        blob = self._cache / f"{digest(repr(target).encode())}.openvino"
        if blob.is_file():
            with contextlib.suppress(RuntimeError):  # A damaged one is made again below.
                return core.import_model(ov.tensor_from_file(str(blob)), "CPU", config)
        try:
            model = core.read_model(self._export)
            shape = model.input().get_partial_shape()
            shape[0] = 1
            model.reshape(shape)
            compiled = core.compile_model(model, "CPU", config)
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise GridsightError(f"{self._export}: OpenVINO cannot run it ({cause})") from error
        make_room()
        with optional(), replacing(blob) as scratch:
            scratch.write_bytes(compiled.export_model().getbuffer())
        return compiled


def _finish(request: Any) -> Outputs:
    request.wait()
    return tuple(tensor.data[0].copy() for tensor in request.output_tensors)
