"""The socket, and uvicorn on it."""

import logging
import os
import socket

import python_multipart  # noqa: F401  Starlette would miss it only at the first form.
import uvicorn
from starlette.applications import Starlette

from gridsight.core.errors import GridsightError
from gridsight.server.policy import Access

log = logging.getLogger("gridsight")


def bind(access: Access, port: int) -> socket.socket:
    """Takes the port, so that a busy one is known before a model is loaded. `run` starts to listen."""
    if not 0 <= port <= 65535:
        raise GridsightError(f"port {port}: give a number from 0 to 65535")
    host = access.host
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    except (OSError, UnicodeError) as error:
        raise GridsightError(
            f"{host}: cannot be resolved ({error}); give one of this machine's addresses"
        ) from None
    family, kind, protocol, _, address = min(addresses, key=lambda found: found[0] != socket.AF_INET)
    access.require_token_for(str(address[0]))
    # asyncio turns off Nagle's algorithm, which delays a reply by 40 ms, only where the protocol is named.
    listener = socket.socket(family, kind, protocol)
    try:
        if os.name == "posix":  # For a quick restart. On Windows it would share a port that is in use.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise _unavailable(host, port, error) from None
    return listener


def run(app: Starlette, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C, and then until the requests under way have their replies."""
    config = uvicorn.Config(
        app, ws="none", lifespan="on", log_config=None, access_log=False, server_header=False
    )
    host, port = listener.getsockname()[:2]
    try:
        listener.listen(config.backlog)
    except OSError as error:  # Two servers that start together can both bind.
        raise _unavailable(host, port, error) from None
    log.info("Serving at http://%s:%d; Ctrl-C stops it", f"[{host}]" if ":" in host else host, port)
    uvicorn.Server(config).run([listener])


def _unavailable(host: str, port: int, error: OSError) -> GridsightError:
    return GridsightError(f"{host}, port {port}: {error.strerror}; choose another host or port")
