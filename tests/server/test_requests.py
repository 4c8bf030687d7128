import json
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest

from gridsight.core.errors import NotFinite
from gridsight.server.workers import Workers
from tests.server.models import NAMES, TOKEN, colour_classifier, plain

RED = plain("red")


@pytest.fixture
def model():
    return colour_classifier()


def test_a_body_and_a_form_give_what_predict_gives(start, model, tmp_path):
    (photo := tmp_path / "a.png").write_bytes(RED)
    client, expected = start(model), model.predict(photo).to_json()
    assert expected["top"][0]["label"] == "red"
    # The first is what `curl --data-binary` calls any file.
    for kind in ("application/x-www-form-urlencoded", "image/jpeg"):
        response = client.post("/predict", content=RED, headers={"Content-Type": kind})
        assert response.text == json.dumps({"image": None, **expected}) + "\n"
    response = client.post("/predict", data={"note": "mine"}, files={"any": ("../사진.png", RED)})
    assert response.json() == {"image": "../사진.png", **expected}


def test_health_and_model(start, model):
    client = start(model, max_queue=7)
    assert client.get("/health").json() == {"status": "ok"}
    described = client.get("/model").json()
    assert (described["task"], described["classes"]) == ("classification", list(NAMES))
    assert described["limits"]["max_queue"] == 7
    for path, status in (("/predict", 405), ("/nothing", 404), ("/health/", 404)):
        assert (client.get(path).status_code, list(client.get(path).json())) == (status, ["error"])


def test_concurrent_clients_each_get_their_own_result(start, model):
    client = start(model)
    images = [plain((number, 99, 0)) if number % 10 else b"text" for number in range(120)]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda image: client.post("/predict", content=image), images))
    assert [response.status_code for response in responses] == ([400] + [200] * 9) * 12
    assert [one.json() for one in responses] == [
        {"image": None, **one.to_json()} for one in model.stream(images)
    ]


def test_what_is_not_an_image_gets_400_and_its_cause(start, model):
    client = start(model)
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    for request, cause in (
        ({"content": b""}, "empty"),
        ({"content": RED[:60]}, "truncated"),
        ({"json": {"image": "a.png"}}, "not an image"),
        ({"files": {"image": (None, "a.png")}}, "holds no file"),
        ({"files": {"a": RED, "b": RED}}, "Too many files"),
        ({"content": b"no parts", "headers": form}, "multipart"),
    ):
        response = client.post("/predict", **request)
        assert (response.status_code, cause in response.json()["error"]) == (400, True), response.text
    assert client.post("/predict", content=RED).status_code == 200


def test_no_path_or_url_is_opened(start, model, tmp_path):
    (photo := tmp_path / "a.png").write_bytes(RED)
    client = start(model)
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        for text in (str(photo), photo.as_uri(), f"http://127.0.0.1:{bystander.getsockname()[1]}/a.png"):
            for request in (
                {"content": text},
                {"files": {"image": (text, b"")}},
                {"params": {"image": text}},
            ):
                assert client.post("/predict", **request).status_code == 400
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()


def test_uploads_and_pixels_are_bounded(start, model):
    client = start(model, max_megabytes=0.01, max_megapixels=0.01)
    padded = RED.ljust(10_000, b"\0")
    assert client.post("/predict", content=padded).status_code == 200
    for request in (
        {"content": padded + b"\0"},
        {"content": iter([padded, b"\0"])},
        {"files": {"a": padded}},
    ):
        response = client.post("/predict", **request)
        assert (response.status_code, "0.01 MB" in response.json()["error"]) == (413, True)
    assert client.post("/predict", content=plain("red", (100, 100))).status_code == 200
    # Without its pixels, which shows that the header alone decides.
    response = client.post("/predict", content=plain("red", (101, 100))[:60])
    assert (response.status_code, "101 by 100 pixels is over" in response.text) == (400, True)


def test_a_full_queue_gets_503_and_recovers(start, model):
    client = start(model, max_queue=3)
    model.engine.gate.clear()
    with ThreadPoolExecutor(5) as pool:
        responses = as_completed([pool.submit(client.post, "/predict", content=RED) for _ in range(5)])
        for refused in (next(responses).result(), next(responses).result()):
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert client.get("/health").status_code == 200
        model.engine.gate.set()
        assert [future.result().status_code for future in responses] == [200] * 3
    assert client.post("/predict", content=RED).status_code == 200


def test_a_stalled_upload_gives_up_its_place(start, model, monkeypatch):
    client = start(model, max_queue=1)
    with (
        monkeypatch.context() as patch,
        socket.create_connection(("127.0.0.1", client.base_url.port)) as stalled,
    ):
        patch.setattr("gridsight.server.app.UPLOAD_SECONDS", 0.05)
        stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n1")
        assert stalled.recv(12) == b"HTTP/1.1 408"
    assert client.post("/predict", content=RED).status_code == 200


def test_a_fault_costs_only_its_own_request(start, model):
    workers = Workers(model.stream, 1)
    futures = [workers.submit(plain(colour)) for colour in ("red", "black", "green", "red")]
    assert futures.pop().cancel()
    with workers.running():
        assert isinstance(futures.pop(1).exception(), NotFinite)
    assert [future.result().labels[0] for future in futures] == ["red", "green"]
    response = start(model).post("/predict", content=plain("black"))
    assert (response.status_code, "its log has the cause" in response.json()["error"]) == (500, True)


def test_the_host_header_must_be_known(start, model):
    client = start(model, allow_hosts=("Vision.example",))
    for host in ("localhost", "LOCALHOST:80", "[::1]:8000", "192.0.2.7:8000", "vision.example:443"):
        assert client.get("/health", headers={"Host": host}).status_code == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:8000", "[", ""):
        for method, path in (("GET", "/"), ("GET", "/health"), ("GET", "/model"), ("POST", "/predict")):
            assert client.request(method, path, headers={"Host": host}).status_code == 400


def test_another_sites_page_cannot_post(start, model):
    client = start(model, allow_hosts=("vision.example",))
    origins = {
        f"http://127.0.0.1:{client.base_url.port}": 200,
        "https://vision.example": 200,
        "https://other.example": 403,
        "http://192.0.2.7": 403,
        "null": 403,
    }
    for origin, status in origins.items():
        assert client.post("/predict", content=RED, headers={"Origin": origin}).status_code == status


def test_a_token_guards_all_but_the_page_and_health(start, model):
    client = start(model, token=TOKEN)
    assert client.get("/health").status_code == client.get("/").status_code == 200
    wrong = ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é".encode())
    for header in (*wrong, f"Bearer {TOKEN}"):
        client.headers = {"Authorization": header}
        responses = client.get("/model"), client.post("/predict", content=RED)
        assert {response.status_code for response in responses} == {401 if header in wrong else 200}
