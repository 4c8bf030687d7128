"""`gridsight optimize`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from gridsight.cli import options
from gridsight.core.text import printable


def optimize(
    model: options.Model,
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    max_drop: Annotated[
        float, Option(metavar="POINTS", help="The most that a validation metric may fall; a point is 0.01.")
    ] = 1,
    minutes: Annotated[float, Option(metavar="M", help="Finish within this time.")] = 5,
    images: options.Images = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Write the fastest export for a CPU that keeps a model's accuracy."""
    from gridsight.api import optimizing
    from gridsight.cli.scores import print_comparison

    result = optimizing.optimize(
        model, data, out, max_drop=max_drop, minutes=minutes, images=images, device=device
    )
    if as_json:
        print(json.dumps(result.to_json()))
    elif result.changes:
        print_comparison(result)
        print(printable(f"Wrote {result.path}: {', '.join(result.changes)}"))
    else:
        print(printable(f"Nothing faster passed, so {result.path} is the plain export."))
        print("A larger --max-drop or more --minutes may find something.")
