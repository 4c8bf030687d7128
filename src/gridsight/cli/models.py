"""`gridsight models`."""

import json
from dataclasses import asdict

from gridsight.cli import options


@options.command("models")
@options.as_json
def models(as_json: bool) -> None:
    """List the networks that can be named."""
    from gridsight.api import catalog

    entries = catalog.models()
    if as_json:
        print(json.dumps([asdict(entry) for entry in entries]))
        return
    print(f"{'name':20}{'task':16}{'parameters':>12}  weights")
    for entry in entries:
        weights = "published" if entry.published else ""
        print(f"{entry.name:20}{entry.task:16}{entry.parameters:12,}  {weights}".rstrip())
