"""`serve`: a model behind HTTP."""

import os
from collections.abc import Sequence
from typing import Unpack

from PIL import Image

from gridsight.api.load import load
from gridsight.core.choices import EngineName, Precision
from gridsight.core.errors import GridsightError
from gridsight.inference.model import Model, Options
from gridsight.server.policy import TOKEN_VARIABLE, Access, Limits


def serve(
    model: Model | str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    allow_hosts: Sequence[str] = (),
    max_megabytes: float = Limits.max_megabytes,
    max_megapixels: float = Limits.max_megapixels,
    max_queue: int = Limits.max_queue,
    ensemble: Sequence[str | os.PathLike[str]] = (),
    device: str = "auto",
    engine: EngineName = "auto",
    precision: Precision = "auto",
    **options: Unpack[Options],
) -> None:
    """Answer `POST /predict` until SIGTERM or Ctrl-C. It takes the options of `load` and `Model.predict`.

    Any `host` but a loopback address needs a `token`, which by default is in GRIDSIGHT_TOKEN. `allow_hosts`
    are the names by which clients reach the server, besides `host`, `localhost` and IP addresses.
    """
    try:
        from gridsight.server import app, runner
    except ModuleNotFoundError as error:
        raise GridsightError(
            f"{error.name} is not installed; serving needs gridsight's `serve` extra: "
            "pip install starlette uvicorn python-multipart"
        ) from error
    if unfit := options.keys() & {"bgr", "every", "track"}:
        raise GridsightError(
            f"`{min(unfit)}` is for arrays or video, and a request is one image file; leave it out"
        )
    names = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
    access = Access(token or os.environ.get(TOKEN_VARIABLE) or None, host, tuple(names))
    limits = Limits(max_megabytes, max_megapixels, max_queue)
    with runner.bind(access, port) as listener:
        if not isinstance(model, Model):
            model = load(model, ensemble=ensemble, device=device, engine=engine, precision=precision)
        _warm_up(model, options)
        runner.run(app.create_app(model, options, access, limits), listener)


def _warm_up(model: Model, options: Options) -> None:
    """Refuses bad options now, and compiles the engine's forms for one image and for many."""
    image = Image.new("RGB", (640, 480))
    for count in (1, 2):
        model.predict([image] * count, **options)
