"""Joins the images of many requests into one stream, which keeps the engine as busy as a folder does."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from gridsight.core.errors import UnreadableImage
from gridsight.core.images import read_header
from gridsight.core.results import Failure, Result

type Stream = Callable[[Iterable[bytes]], Iterator[Result]]

_THREADS = 2
"""A stream ends when the queue is empty. The second thread takes new images while that stream finishes."""


class _Job(NamedTuple):
    image: bytes
    future: Future[Result]


class Workers:
    def __init__(self, stream: Stream, max_megapixels: float) -> None:
        self._stream, self._max_megapixels = stream, max_megapixels
        self._queue: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()

    @contextmanager
    def running(self) -> Iterator[None]:
        """On leaving, waits for every image that was submitted."""
        threads = [threading.Thread(target=self._work, daemon=True) for _ in range(_THREADS)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._queue.put(None)
            for thread in threads:
                thread.join()
            self._queue.get()

    def submit(self, image: bytes) -> Future[Result]:
        """`image` is a file's contents."""
        self._queue.put(job := _Job(image, Future()))
        return job.future

    def _work(self) -> None:
        while first := self._next(wait=True):
            started = deque([first])
            try:
                for result in self._stream(self._images(started)):
                    started.popleft().future.set_result(result)
            except Exception:
                # The fault may be any one image's, so each of those under way gets another turn alone.
                for job in started:
                    self._run_alone(job)

    def _images(self, started: deque[_Job]) -> Iterator[bytes]:
        """The first job's image, and then those that are waiting, whose jobs are added to `started`."""
        yield started[0].image
        while job := self._next(wait=False):
            started.append(job)
            yield job.image

    def _run_alone(self, job: _Job) -> None:
        try:
            (result,) = self._stream([job.image])
        except Exception as error:
            job.future.set_exception(error)
        else:
            job.future.set_result(result)

    def _next(self, *, wait: bool) -> _Job | None:
        """The next job within the limits, or None when there is none."""
        while True:
            try:
                job = self._queue.get(block=wait)
            except queue.Empty:
                return None
            if job is None:
                self._queue.put(None)  # For the other threads.
                return None
            if job.future.set_running_or_notify_cancel() and self._accepts(job):
                return job

    def _accepts(self, job: _Job) -> bool:
        """From the header alone. A job that is refused gets its result here."""
        try:
            width, height = read_header(job.image).size
            if width * height <= self._max_megapixels * 1e6:
                return True
            limit = f"the limit of {self._max_megapixels:g} megapixels"
            raise UnreadableImage(f"{width} by {height} pixels is over {limit}; send a smaller image")
        except UnreadableImage as error:
            job.future.set_result(Failure(job.image, str(error)))
        except Exception as error:
            job.future.set_exception(error)
        return False
