"""What the card and the recipes are made of: frozen values whose ranges are checked as they are read."""

from typing import Annotated

import msgspec
from msgspec import Meta

Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]
Compression = Annotated[float, Meta(ge=0.1, le=1)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An immutable, typed value that is checked when it is read from a file or the command line."""
