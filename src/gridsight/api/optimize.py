"""`optimize`: a model as the fastest export that keeps its accuracy."""

import os
import time

from gridsight.api.export import export_path
from gridsight.artifacts.locate import locate
from gridsight.core.choices import require_minutes
from gridsight.core.errors import GridsightError
from gridsight.downloads import locate_dataset
from gridsight.optimize.data import gather
from gridsight.optimize.outcome import Optimization

_CHECKING_SHARE = 0.15


def optimize(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    max_drop: float = 1,
    minutes: float = 5,
    images: str | os.PathLike[str] | None = None,
    device: str = "auto",
) -> Optimization:
    """Write to `out` the fastest form of `model` on a CPU that loses at most `max_drop` points on `val`.

    A point is 0.01 of the metric. `minutes` bounds the call, downloads excepted. `device` is where
    any training runs. If no faster form passes, `out` is the plain export.
    """
    if not 0 <= max_drop <= 100:
        raise GridsightError(f"max drop {max_drop}: must be from 0 to 100 points")
    require_minutes(minutes)
    path, stored, source = export_path(out), locate(model), locate_dataset(data)
    stored.require_weights()
    end = time.monotonic() + 60 * minutes
    search_data = gather(stored, source, images, _CHECKING_SHARE * 60 * minutes)

    # Only now, so that a mistake is reported without the wait for torch.
    from gridsight.artifacts.hardware import Hardware
    from gridsight.optimize.optimize import optimize

    return optimize(stored, search_data, path, Hardware.choose(device), max_drop / 100, end)
