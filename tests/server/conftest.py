import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn

from gridsight.server.app import create_app
from gridsight.server.policy import Access, Limits
from gridsight.server.runner import bind


@contextmanager
def _serving(model, token=None, allow_hosts=(), **limits):
    access = Access(token, allow_hosts=allow_hosts)
    server = uvicorn.Server(uvicorn.Config(create_app(model, {}, access, Limits(**limits)), log_config=None))
    with bind(access, 0) as listener:
        listener.listen()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(60)


@pytest.fixture
def start():
    """Starts a server of a model on loopback, and gives a client of it."""
    with ExitStack() as stack:
        yield lambda model, **settings: stack.enter_context(_serving(model, **settings))
