"""Keeps dependencies from reporting usage. Every switch is put back: the user's settings stay theirs."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from gridsight.core.errors import GridsightError

_OPENVINO_CONVERTER = "openvino.tools.ovc"


def import_openvino() -> ModuleType:
    """OpenVINO without its model converter, which sends an event as it is imported and which we never use."""
    if "openvino" in sys.modules:
        return importlib.import_module("openvino")
    sys.modules[_OPENVINO_CONVERTER] = None  # type: ignore[assignment]  # makes its import fail, which is allowed for
    try:
        openvino = importlib.import_module("openvino")
    finally:
        del sys.modules[_OPENVINO_CONVERTER]
    vars(openvino)["__getattr__"] = _converter_on_demand
    return openvino


def _converter_on_demand(name: str) -> Any:
    """Lets the user's own code in the same process still reach `openvino.convert_model`."""
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute '{name}'")
    return importlib.import_module(_OPENVINO_CONVERTER).convert_model


def import_onnxruntime() -> ModuleType:
    """ONNX Runtime with its uploader never started. It reads the switch once, as it is imported."""
    switch = "ORT_DISABLE_TELEMETRY"
    before = os.environ.get(switch)
    os.environ[switch] = "1"
    try:
        return importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        raise GridsightError(
            "onnxruntime is not installed; it comes with gridsight's `onnxruntime` extra"
        ) from error
    finally:
        if before is None:
            del os.environ[switch]
        else:
            os.environ[switch] = before


@contextmanager
def silent_hub() -> Iterator[None]:
    """Within the block, requests to Hugging Face do not describe the user's tools."""
    from huggingface_hub import constants

    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before
