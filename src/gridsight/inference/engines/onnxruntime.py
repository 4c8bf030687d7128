"""ONNX Runtime on the CPU, in float32: the reference for how an export behaves elsewhere."""

import ctypes
import os
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gridsight.core.arrays import Pixels
from gridsight.core.errors import GridsightError
from gridsight.core.telemetry import import_onnxruntime
from gridsight.core.threads import after_fork, usable_cores
from gridsight.inference.engines import Outputs, require_size
from gridsight.inference.engines.export_file import ExportFile

ort = import_onnxruntime()

_sessions: "weakref.WeakSet[Any]" = weakref.WeakSet()


def _abandon_sessions() -> None:
    """Freeing one in a forked child, even at exit, would wait for threads that only the parent has."""
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


after_fork(_abandon_sessions)


class OnnxRuntimeEngine:
    name = "onnxruntime"

    def __init__(self, export: Path | bytes) -> None:
        self._export = ExportFile(export)
        self._open()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._export.for_another_process(),)

    def run(self, images: Iterable[Pixels]) -> Iterator[Outputs]:
        if self._process != os.getpid():
            self._open()
        sides = self._session.get_inputs()[0].shape[1:3]
        for pixels in images:
            require_size(sides, pixels.shape)
            outputs = self._session.run(None, {"pixels": np.ascontiguousarray(pixels[None])})
            yield tuple(output[0] for output in outputs)

    def _open(self) -> None:
        options, content = ort.SessionOptions(), self._export.read()
        options.intra_op_num_threads = usable_cores()
        try:
            self._session = ort.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower base.
            raise GridsightError(
                f"{self._export.name}: ONNX Runtime cannot run it ({error}); export it again"
            ) from error
        _sessions.add(self._session)
        self._process = os.getpid()
