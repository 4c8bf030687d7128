"""ONNX Runtime on the CPU, in float32: the reference for how an export behaves elsewhere."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from gridsight.core.arrays import Pixels
from gridsight.core.errors import GridsightError
from gridsight.core.telemetry import import_onnxruntime
from gridsight.core.threads import usable_cores
from gridsight.inference.engines import Outputs

ort = import_onnxruntime()


class OnnxRuntimeEngine:
    name = "onnxruntime"

    def __init__(self, export: Path) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = usable_cores()
        try:
            self._session = ort.InferenceSession(export, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower base.
            raise GridsightError(f"{export}: ONNX Runtime cannot run it ({error})") from error

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        for pixels in images:
            yield tuple(
                output[0]
                for output in self._session.run(None, {"pixels": np.ascontiguousarray(pixels[None])})
            )
