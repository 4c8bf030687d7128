"""The real client against a hub on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from gridsight.artifacts import hub
from gridsight.core.errors import GridsightError

OLD, NEW = "a" * 40, "b" * 40
PUBLISHED = {OLD: b"first weights", NEW: b"later weights"}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        commit = self.path.split("/")[-2].replace("main", NEW)
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(PUBLISHED[commit]).hexdigest()}"')
        self.send_header("Content-Length", len(PUBLISHED[commit]))
        self.end_headers()
        return PUBLISHED[commit]

    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(content[::-1] if "garbled" in self.path else content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("GRIDSIGHT_CACHE", str(tmp_path / "cache"))
        yield
        server.shutdown()


def test_weights_filed_under_their_xet_hash_open_offline(monkeypatch, tmp_path):
    assert not hub.is_cached("someone/model")
    blob = hub.weights_file("someone/model").resolve()
    (shared := tmp_path / "hub" / "blobs" / "cc" / ("c" * 64)).parent.mkdir(parents=True)
    blob.symlink_to(blob.rename(shared))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert hub.is_cached("someone/model")
    assert hub.weights_file("someone/model").read_bytes() == PUBLISHED[NEW]


def test_a_pin_outlives_a_change_to_the_repository(monkeypatch):
    assert hub.weights_file("someone/model").read_bytes() == PUBLISHED[NEW]
    monkeypatch.setitem(hub.PINNED, "someone/model", hub.Pin(OLD, hashlib.sha256(PUBLISHED[OLD]).hexdigest()))
    assert hub.weights_file("someone/model").read_bytes() == PUBLISHED[OLD]


def test_weights_with_another_hash_than_the_pin_are_refused(monkeypatch):
    monkeypatch.setitem(hub.PINNED, "someone/model", hub.Pin(OLD, "0" * 64))
    with pytest.raises(GridsightError, match="does not have the SHA-256"):
        hub.weights_file("someone/model")


def test_a_garbled_download_is_refused_then_and_later():
    for _ in range(2):
        with pytest.raises(GridsightError, match="does not have the SHA-256"):
            hub.weights_file("someone/garbled")


def test_a_hub_that_times_out_is_waited_for_once(monkeypatch):
    asked = []

    def time_out(url):
        asked.append(url)
        raise TimeoutError("timed out")

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", time_out)
    monkeypatch.setattr(hub, "_outage", hub._outage)  # So that it is put back.
    for repository in ("someone/model", "someone/other"):
        with pytest.raises(GridsightError, match=r"cannot be downloaded .*timed out"):
            hub.weights_file(repository)
    assert len(asked) == 1
