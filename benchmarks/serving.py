"""`gridsight serve` under concurrent clients on loopback: its speed beside `predict`'s, and its memory.

    python benchmarks/serving.py [--model densenet121] [--requests 10000] [--clients 16] [--minutes 5]

A tenth of the requests are bad, and only good ones count as images. The clients share the server's cores.
`predict` is timed on the same photos with its model loaded. Linux only, since memory is read from /proc.
"""

import http.client
import io
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from harness import GRIDSIGHT, argument_parser, dataset, images_per_second, processor, repeated, row
from PIL import Image

import gridsight

MAX_MEGABYTES = 1
"""Lowered, so that the clients do not spend the run on sending uploads that are too large."""
ROUNDS = 5


class Request(NamedTuple):
    body: bytes
    status: int
    """The one that it should get."""


def bad_requests(photo: bytes) -> list[Request]:
    Image.new("1", (9000, 9000)).save(too_many_pixels := io.BytesIO(), "PNG")
    unreadable = (b"", b"photo.jpg", photo[: len(photo) // 2], too_many_pixels.getvalue())
    return [*(Request(body, 400) for body in unreadable), Request(bytes(MAX_MEGABYTES * 10**6 + 1), 413)]


@contextmanager
def serving(model: str) -> Iterator[tuple[int, int]]:
    """The process id and port of a server, which must then stop cleanly."""
    options = ("--port", "0", "--device", "cpu", "--max-megabytes", str(MAX_MEGABYTES))
    command = [sys.executable, *GRIDSIGHT, "serve", model, *options]
    os.environ.pop("GRIDSIGHT_TOKEN", None)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                if port := re.match(r"Serving at http://127\.0\.0\.1:(\d+)", line):
                    break
                print(line, end="", file=sys.stderr)
            else:
                sys.exit("the server did not start")
            yield server.pid, int(port[1])
        finally:
            server.terminate()
            print(server.communicate()[1], end="", file=sys.stderr)
    print(f"exit status after SIGTERM: {server.returncode}")


def send(requests: list[Request], port: int, deadline: float) -> list[tuple[int, bool, float]]:
    """For each request that there is time for: its status, whether that is right, and its seconds."""
    replies = []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for request in requests:
            if (started := time.monotonic()) > deadline:
                break
            connection.request("POST", "/predict", request.body)
            response = connection.getresponse()
            has_error = "error" in json.load(response)
            right = (response.status, has_error) == (request.status, request.status != 200)
            replies.append((response.status, right, time.monotonic() - started))
    return replies


def resident_megabytes(process: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) * 1024 / 1e6


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--model", default="densenet121")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--minutes", type=float, default=5, help="when to stop, if requests are left")
    arguments = parser.parse_args()
    paths = sorted((dataset("photos") / "images").iterdir())
    count, clients = arguments.requests // ROUNDS, arguments.clients
    requests = repeated([Request(path.read_bytes(), 200) for path in paths], count)
    requests[9::10] = repeated(bad_requests(requests[0].body), count // 10)
    random.Random(0).shuffle(requests)
    baseline = images_per_second(gridsight.load(arguments.model, device="cpu"), paths)
    print(f"{processor()}; {arguments.model}; `predict`: {baseline:.1f} images/s")
    row("requests", "wrong replies", "images/s", "of `predict`", "median ms", "99th percentile, ms", "MB")
    with serving(arguments.model) as (process, port), ThreadPoolExecutor(clients) as pool:
        deadline, total, wrong = time.monotonic() + 60 * arguments.minutes, 0, 0
        while total < count * ROUNDS and (started := time.monotonic()) < deadline:
            shares = [pool.submit(send, requests[at::clients], port, deadline) for at in range(clients)]
            replies = [reply for share in shares for reply in share.result()]
            times = [1000 * seconds for status, _, seconds in replies if status == 200]
            speed, cuts = len(times) / (time.monotonic() - started), statistics.quantiles(times, n=100)
            total, wrong = total + len(replies), wrong + sum(not right for _, right, _ in replies)
            figures = (f"{figure:.0f}" for figure in (cuts[49], cuts[98], resident_megabytes(process)))
            row(f"{total:,}", wrong, f"{speed:.1f}", f"{speed / baseline:.2f}", *figures)
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
