"""Streams of the tests' own, served on loopback."""

import io
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


@contextmanager
def serving(respond):
    """Yields the URL, with a password, of a server that answers by calling `respond(handler)`."""
    handler = type("Handler", (BaseHTTPRequestHandler,), {"do_GET": respond, "log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://admin:secret@127.0.0.1:{server.server_port}/live"
        finally:
            server.shutdown()


def begin_stream(handler):
    handler.send_response(200)
    handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
    handler.end_headers()


def part(pixels):
    """One frame of a Motion JPEG stream, as network cameras send it."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=95)
    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {buffer.tell()}\r\n\r\n"
    return head.encode() + buffer.getvalue() + b"\r\n"
