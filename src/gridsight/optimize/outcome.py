"""What `optimize` returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Measured:
    images_per_second: float
    """From files to predictions, on this CPU."""
    megabytes: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class Optimization:
    path: Path
    changes: tuple[str, ...]
    """Empty if nothing passed, and the file is the plain export."""
    images: int
    """How many the metrics are of."""
    agreement: float
    """Top-1 or AP, with the original's predictions taken for the labels."""
    before: Measured
    after: Measured

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        return {"export": str(fields.pop("path")), **fields}
