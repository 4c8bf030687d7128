"""The choices that commands offer, here so that the command line can list them without importing NumPy."""

import math
from typing import Literal, TypeAlias, get_args

from gridsight.core.errors import GridsightError

EngineName: TypeAlias = Literal["auto", "torch", "openvino", "onnxruntime"]
ViewsName: TypeAlias = Literal["center", "ten-crop", "dense", "multi-crop", "dense+multi-crop"]
Precision: TypeAlias = Literal["auto", "float32"]
Preference: TypeAlias = Literal["accuracy", "speed"]


def require_choice(value: str, choices: object) -> None:
    """`choices` is one of the aliases above."""
    if value not in get_args(choices):
        raise GridsightError(f"{value}: choose from {', '.join(get_args(choices))}")


def require_minutes(minutes: float) -> None:
    if not 0 < minutes < math.inf:
        raise GridsightError(f"minutes {minutes}: must be above 0")
