import json
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from gridsight.api.serve import serve
from gridsight.core.errors import GridsightError
from gridsight.server.policy import Access
from gridsight.server.runner import bind
from tests.helpers import cli, python
from tests.server.models import TOKEN, colour_classifier, plain

ROOT = Path(__file__).parents[2]
EXPORT = ROOT / "tests" / "stored" / "format-1" / "export.onnx"


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("GRIDSIGHT_TOKEN", raising=False)


@pytest.fixture
def server():
    """The command's process and port."""
    command = [sys.executable, "-m", "gridsight", "serve", EXPORT, "--port", "0", "--precision", "float32"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            port = re.match(r"Serving at http://127\.0\.0\.1:(\d+)", line)
            assert port, line
            yield process, int(port[1])
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_sigterm_lets_a_request_finish_with_the_json_of_predict(server, tmp_path):
    (process, port), image = server, plain("green")
    with (
        socket.create_connection(("127.0.0.1", port)) as idle,
        socket.create_connection(("127.0.0.1", port)) as busy,
    ):
        head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(image)}"
        busy.sendall(f"{head}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert busy.recv(99).startswith(b"HTTP/1.1 100")
        process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""  # The shutdown has begun.
        busy.sendall(image)
        head, _, body = busy.makefile("rb").read().partition(b"\r\n\r\n")
    assert (head[:12], process.wait(60), process.stderr.read()) == (b"HTTP/1.1 200", 0, "")
    (photo := tmp_path / "a.png").write_bytes(image)
    printed = cli("predict", EXPORT, photo, "--json", "--precision", "float32").stdout
    assert json.loads(body) == json.loads(printed) | {"image": None}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.7"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch):
    class Allowed(Exception):
        pass

    def instead_of_a_socket(*_):
        raise Allowed

    monkeypatch.setattr("gridsight.server.runner.socket.socket", instead_of_a_socket)
    monkeypatch.setenv("GRIDSIGHT_TOKEN", "")
    with pytest.raises(GridsightError, match="needs a token; set GRIDSIGHT_TOKEN"):
        serve("not-yet-loaded", host=host)
    monkeypatch.setenv("GRIDSIGHT_TOKEN", TOKEN)
    with pytest.raises(Allowed):
        serve("not-yet-loaded", host=host)


def test_the_token_is_not_shown():
    assert TOKEN not in repr(Access(TOKEN))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"token": "short"}, "16 or more"),
        ({"allow_hosts": "https://vision.example"}, "name alone"),
        ({"max_queue": 0}, "above 0"),
        ({"max_megabytes": float("nan")}, "above 0"),
        ({"threshold": 5}, "threshold"),
        ({"tile": True}, "only a detector"),
        ({"track": True}, "one image file"),
        ({"classes": ["purple"]}, "purple"),
        ({"port": 70_000}, "0 to 65535"),
    ],
)
def test_bad_settings_are_refused_before_serving(settings, cause):
    with pytest.raises(GridsightError, match=cause):
        serve(colour_classifier(), **{"port": 0} | settings)


def test_a_missing_extra_is_named():
    hidden = "import sys; sys.modules['uvicorn'] = None; from gridsight.cli import main; main()"
    result = python("-c", hidden, "serve", EXPORT)
    assert (result.returncode, "`serve` extra" in result.stderr) == (2, True)


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(GridsightError, match=f"port {port}: .*choose another"):
            serve("not-yet-loaded", port=port)


def test_a_port_that_is_taken_while_the_model_loads_is_named(monkeypatch):
    with bind(Access(), 0) as other:
        monkeypatch.setattr("gridsight.api.serve._warm_up", lambda *_: other.listen())
        with pytest.raises(GridsightError, match="choose another"):
            serve(colour_classifier(), port=other.getsockname()[1])


def test_the_documented_client(start, tmp_path, monkeypatch, capsys):
    (code,) = re.findall(
        r"```python\n(import httpx.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    Path("photo.jpg").write_bytes(plain("green"))
    exec(code.replace("8000", str(start(colour_classifier()).base_url.port)), {})
    assert "green" in capsys.readouterr().out
