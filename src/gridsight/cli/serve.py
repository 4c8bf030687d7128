"""`gridsight serve`."""

import signal
import sys
from typing import Any

import click

from gridsight.cli import options
from gridsight.server.policy import TOKEN_VARIABLE, Limits


@options.command("serve densenet121", "serve runs/my-data --port 9000 --threshold 0.5", takes="MODEL")
@click.argument("model")
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help=f"By default, 127.0.0.1. Any address but loopback needs a token in {TOKEN_VARIABLE}.",
)
@click.option("--port", default=8000, show_default=True, help="0 takes a free one.")
@click.option(
    "--allow-host",
    "allow_hosts",
    multiple=True,
    metavar="NAME",
    help="A name by which clients reach the server. Repeatable.",
)
@click.option(
    "--max-megabytes", type=float, default=Limits.max_megabytes, show_default=True, help="Of an upload."
)
@click.option(
    "--max-megapixels", type=float, default=Limits.max_megapixels, show_default=True, help="Of an image."
)
@click.option("--max-queue", default=Limits.max_queue, show_default=True, help="Requests under way at once.")
@click.option(
    "--threshold", type=float, metavar="T", help="The lowest score to report; by default, the model's own."
)
@options.classes
@click.option("--tile", is_flag=True, help="Search large images in overlapping tiles.")
@options.prediction_options
def serve(model: str, **settings: Any) -> None:
    """Serve a model over HTTP, with a page for trying it."""
    from gridsight.api.serve import serve

    # uvicorn raises the signal again once it has finished its requests, and that is a clean exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    serve(model, **settings)
