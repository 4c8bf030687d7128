"""Ordered, bounded work on threads, and what a forked child must do about the threads that it has lost.

Pillow and the engines release the GIL, so threads are enough.
"""

import functools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path


class ProcessLock:
    """A re-entrant lock. A forked child gets a new one, since the thread that held it may not be there."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        self._own().acquire()

    def __exit__(self, *_: object) -> None:
        self._own().release()

    def _own(self) -> "threading.RLock":
        return self._locks.setdefault(os.getpid(), threading.RLock())


TORCH_LOCK = ProcessLock()
"""Held to trace a network, or to switch torch's settings: both affect every thread of the process."""


def after_fork(repair: Callable[[], object]) -> None:
    """Call `repair` in each forked child. Windows has none."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


def _leave_torchs_threads() -> None:
    """GNU OpenMP would wait for ever for the parent's. torch's data loader does this too."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


after_fork(_leave_torchs_threads)


@functools.cache
def usable_cores() -> int:
    """The number of cores that this process may keep busy."""
    allowed = os.process_cpu_count() or 1
    return min(allowed, cpu_quota() or allowed)


def cpu_quota(groups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> int | None:
    """A container's limit in whole cores, if it has one. More threads than that are only throttled."""
    # Version 2 of control groups has one file per group, and a limit on any group above this one counts too.
    names = [Path(line.removeprefix("0::/")) for line in _words(own) if line.startswith("0::/")] or [Path()]
    limits = [_words(groups / group / "cpu.max") for name in names for group in (name, *name.parents)]
    limits.append(_words(groups / "cpu/cpu.cfs_quota_us") + _words(groups / "cpu/cpu.cfs_period_us"))
    cores = [int(limit[0]) / int(limit[1]) for limit in limits if len(limit) == 2 and limit[0].isdigit()]
    return math.ceil(min(cores)) if cores else None


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def map_ahead[Item, Value](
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
