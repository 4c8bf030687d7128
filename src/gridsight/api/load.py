"""`load`: any model, on the engine that suits this machine."""

import ctypes
import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

from gridsight.artifacts.export_cache import cached_export, fast_engine
from gridsight.artifacts.locate import locate
from gridsight.artifacts.model_file import StoredModel
from gridsight.core.arrays import Floats
from gridsight.core.choices import EngineName, Precision, require_choice
from gridsight.core.errors import GridsightError
from gridsight.inference.engines import Engine
from gridsight.inference.inputs import Inputs
from gridsight.inference.model import Model


def load(
    model: str | os.PathLike[str],
    *,
    ensemble: Sequence[str | os.PathLike[str]] = (),
    device: str = "auto",
    engine: EngineName = "auto",
    precision: Precision = "auto",
) -> Model:
    """Open a catalog name, a Hugging Face id, a model file, a run folder or an exported `.onnx`.

    By default PyTorch runs it on a CUDA GPU if there is one, and OpenVINO on the CPU if not, in bf16 where
    that is native. `ensemble` names more classifiers, whose probabilities are averaged with its own.
    """
    require_choice(engine, EngineName)
    require_choice(precision, Precision)
    stored = [locate(name) for name in (model, *ensemble)]
    first, *others = (
        Model(
            one.card,
            _open_engine(one, device, engine, precision),
            load_network=functools.partial(_network, one),
        )
        for one in stored
    )
    return first.fused_with(others)


def features(model: str | os.PathLike[str], images: Inputs, *, bgr: bool = False, every: int = 1) -> Floats:
    """`load(model).features(images)`: (width,) for one image, and (N, width) for several."""
    return load(model).features(images, bgr=bgr, every=every)


def _network(stored: StoredModel) -> Any:
    from gridsight.artifacts.weights import load_graph

    return load_graph(stored).network


def _open_engine(stored: StoredModel, device: str, engine: EngineName, precision: Precision) -> Engine:
    wants_accelerator = device not in ("auto", "cpu")
    if engine == "auto":
        on_gpu = not stored.is_export and (wants_accelerator or (device == "auto" and _cuda_is_usable()))
        engine = "torch" if on_gpu else "openvino"
    if engine == "torch":
        from gridsight.artifacts.hardware import Hardware
        from gridsight.artifacts.torch_engine import TorchEngine
        from gridsight.artifacts.weights import load_graph

        hardware = Hardware.choose(device, precision)
        return TorchEngine(load_graph(stored), hardware)
    if wants_accelerator:
        raise GridsightError(f"{device}: the {engine} engine runs on the CPU only")
    if engine == "onnxruntime":
        from gridsight.inference.engines.onnxruntime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(cached_export(stored))
    return fast_engine(stored, precision)


def _cuda_is_usable() -> bool:
    """Asks the driver first: importing torch only to hear that there is no GPU would take seconds."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    if driver.cuInit(0) != 0:
        return False
    from gridsight.artifacts.hardware import Hardware

    return Hardware.choose().device.type == "cuda"  # Which says so, if torch cannot use the GPU.
