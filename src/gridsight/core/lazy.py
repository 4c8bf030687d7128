"""A package's names, each imported when first used, so that a command pays only for what it needs."""

import importlib
from collections.abc import Mapping
from typing import Any


def import_name(package: str, homes: Mapping[str, str], name: str) -> Any:
    """For a package's `__getattr__`. `homes` gives each name's module within the package."""
    if name not in homes:
        raise AttributeError(f"module '{package}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
