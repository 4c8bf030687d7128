"""The choices that commands offer, here so that the command line can list them without importing NumPy."""

import math
from typing import Literal, TypeAliasType, get_args

from gridsight.core.errors import GridsightError

type EngineName = Literal["auto", "torch", "openvino", "onnxruntime"]
type ViewsName = Literal["center", "ten-crop", "dense", "multi-crop", "dense+multi-crop"]
type Precision = Literal["auto", "float32"]
type Preference = Literal["accuracy", "speed"]


def require_choice(value: str, choices: TypeAliasType) -> None:
    """`choices` is one of the aliases above."""
    if value not in (words := get_args(choices.__value__)):
        raise GridsightError(f"{value}: choose from {', '.join(words)}")


def require_minutes(minutes: float) -> None:
    if not 0 < minutes < math.inf:
        raise GridsightError(f"minutes {minutes}: must be above 0")
