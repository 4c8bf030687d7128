"""The routes: from a request to an image's bytes, and from a result to JSON."""

import asyncio
import base64
import functools
import hashlib
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib import resources
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import Message

from gridsight.core import notebook
from gridsight.core.results import Failure, Prediction
from gridsight.inference.model import Model, Options
from gridsight.server.policy import Access, Limits
from gridsight.server.workers import Workers

UPLOAD_SECONDS = 60
"""A stalled upload would otherwise hold its place in the queue for ever."""

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def create_app(model: Model, options: Options, access: Access, limits: Limits) -> Starlette:
    """`options` are passed to `Model.stream` for every image."""
    workers = Workers(functools.partial(model.stream, **options), limits.max_megapixels)
    places = asyncio.Semaphore(limits.max_queue)
    drawing = asyncio.Lock()  # One at a time, because it decodes the whole image.
    html = resources.files(__package__).joinpath("page.html").read_text("utf-8")

    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        with workers.running():
            yield

    async def page(request: Request) -> Response:
        _check_host(request, access)
        return HTMLResponse(html, headers=_HEADERS | {"Content-Security-Policy": _content_policy(html)})

    async def health(request: Request) -> Response:
        _check_host(request, access)
        return _json({"status": "ok"})

    async def describe(request: Request) -> Response:
        _check_client(request, access)
        card = model.card
        return _json(
            {
                "architecture": card.architecture,
                "task": card.task,
                "multi_label": card.multi_label,
                "classes": card.names,
                "engine": model.engine.name,
                "limits": asdict(limits),
            }
        )

    async def predict(request: Request) -> Response:
        _check_client(request, access)
        if places.locked():
            raise HTTPException(503, "the queue is full; try again shortly", {"Retry-After": "1"})
        async with places:
            name, image = await _receive_image(request, limits.max_megabytes)
            result = await asyncio.wrap_future(workers.submit(image))
            content = {"image": name, **result.to_json()}
            if isinstance(result, Failure):
                return _json(content, 400)
            if "draw" in request.query_params:
                async with drawing:
                    content["drawing"] = await asyncio.to_thread(_drawn, result)
        return _json(content)

    routes = [
        Route("/", page),
        Route("/health", health),
        Route("/model", describe),
        Route("/predict", predict, methods=["POST"]),
    ]
    app = Starlette(
        routes=routes, exception_handlers={HTTPException: _on_error, Exception: _on_error}, lifespan=lifespan
    )
    app.router.redirect_slashes = False  # A redirect would repeat a Host header that is not yet checked.
    return app


def _check_host(request: Request, access: Access) -> None:
    if not access.allows_host(request.headers.get("host", "")):
        raise HTTPException(400, "unknown name in the Host header; start the server with --allow-host NAME")


def _check_client(request: Request, access: Access) -> None:
    _check_host(request, access)
    headers = request.headers
    if not access.allows_origin(headers.get("origin"), headers["host"]):
        raise HTTPException(403, "another site's page sent this; if it is yours, name it with --allow-host")
    if not access.allows_authorization(headers.get("authorization", "")):
        advice = "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`"
        raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})


async def _receive_image(request: Request, max_megabytes: float) -> tuple[str | None, bytes]:
    """A form's file with its name, or else the whole body. The name is only ever repeated to the client."""
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            request = _with_size_limit(request, max_megabytes)
            if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                return None, await request.body()
            async with request.form(max_files=1, max_fields=16) as form:
                for _, value in form.multi_items():
                    if isinstance(value, UploadFile):
                        return value.filename, await value.read()
    except TimeoutError, ClientDisconnect:
        advice = f"the upload did not finish in {UPLOAD_SECONDS} seconds; send it again"
        raise HTTPException(408, advice, {"Connection": "close"}) from None
    raise HTTPException(
        400, "the form holds no file; send the image's contents, as `curl -F image=@photo.jpg` does"
    )


def _with_size_limit(request: Request, max_megabytes: float) -> Request:
    """Refuses a declared length at once, and a chunked body as soon as it is too long."""
    received = 0

    def check(size: int) -> None:
        if size > max_megabytes * 1e6:
            raise HTTPException(
                413, f"the upload is over the limit of {max_megabytes:g} MB; send a smaller one"
            )

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def _drawn(result: Prediction) -> str:
    """A data URL. A browser cannot show every format, and ignores the orientation of some."""
    return "data:image/jpeg;base64," + base64.b64encode(notebook.jpeg(result.draw())).decode()


def _json(content: dict[str, Any], status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content) + "\n", status, {**_HEADERS, **(headers or {})}, "application/json")


async def _on_error(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, error.headers)
    return _json({"error": "the server failed on this request; its log has the cause"}, 500)


def _content_policy(html: str) -> str:
    """Lets the page run its own script and style, show a drawing, and call this server alone."""
    sources = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, text in re.findall(r"<(script|style)>(.*?)</\1>", html, re.DOTALL):
        sources.append(
            f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
        )
    return "; ".join(sources)
