"""Ordered, bounded work on threads. Pillow and the engines release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_ahead(
    function: Callable[[Item], Value], items: Iterable[Item], *, workers: int | None = None
) -> Generator[Value]:
    """Like `map`, computed on threads a few items ahead, so that memory is flat for any number of items."""
    workers = workers or min(usable_cores(), 16)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="gridsight")
    pending: deque[Future[Value]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
