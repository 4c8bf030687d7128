"""The ways of running a model, here so that the command line can list them without importing NumPy."""

from typing import Literal, TypeAlias

EngineName: TypeAlias = Literal["auto", "torch", "openvino", "onnxruntime"]
Precision: TypeAlias = Literal["auto", "float32"]
