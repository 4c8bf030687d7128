"""Stops glibc from returning memory to the system between steps, only to fault it in again page by page."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From malloc.h and mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_DEFAULT_MMAP_MAX = 65536
_LARGEST_AUTOMATIC_TRIM_THRESHOLD = 64 << 20
_NEVER = -1


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Within the block, freed tensors' memory is reused; after it, it goes back to the system."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, _NEVER)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        libc.mallopt(_M_TRIM_THRESHOLD, _LARGEST_AUTOMATIC_TRIM_THRESHOLD)
        libc.malloc_trim(0)
