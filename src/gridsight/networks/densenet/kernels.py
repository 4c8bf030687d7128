"""DenseNet's passes over its maps, each one loop where PyTorch would need several.

Maps are (rows, channels) arrays with a row per pixel. NumPy has no bfloat16, so that arrives as uint16.
Arithmetic is in float32, or in float64 for float64 maps. Sums are gathered in `partial`, (chunks, 2,
channels) zeros, with a fixed share of the rows in each chunk, so that threads never change a result.
"""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from gridsight.core.threads import TORCH_LOCK

Array = NDArray[Any]

_BITS = ir.IntType(32)

# On Linux, Numba's threads are PyTorch's own OpenMP pool. Elsewhere, two runtimes would fight over the cores.
_PARALLEL = sys.platform == "linux"


def _kernel(function: Any) -> Any:
    compile_with = functools.partial(numba.njit, parallel=_PARALLEL, nogil=True, fastmath={"contract"})
    try:
        return compile_with(cache=True)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return compile_with()(function)


@contextmanager
def on_torchs_threads() -> Iterator[None]:
    """One caller at a time: where the system has no OpenMP, Numba's own pool aborts on a second.

    Nor may a network be traced meanwhile. That replaces `min`, `max` and `math.pow`, which Numba looks up.
    """
    with TORCH_LOCK:
        if _PARALLEL:
            threads = torch.get_num_threads()
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            torch.set_num_threads(threads)  # Numba resets the shared pool's size when it first starts.
        yield


@intrinsic
def _widen(_: Any, stored: Any) -> Any:
    """A stored value as a number. A bfloat16 is the upper half of a float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if stored != numba.uint16:
            return arguments[0]
        return builder.bitcast(builder.shl(builder.zext(arguments[0], _BITS), _BITS(16)), ir.FloatType())

    return (numba.float32 if stored == numba.uint16 else stored)(stored), emit


@intrinsic
def _narrow(_: Any, number: Any, like: Any) -> Any:
    """A number as the array `like` stores it, rounded to the nearest and ties to even."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if like.dtype != numba.uint16:
            return arguments[0]
        bits = builder.bitcast(arguments[0], _BITS)
        odd = builder.and_(builder.lshr(bits, _BITS(16)), _BITS(1))
        return builder.trunc(
            builder.lshr(builder.add(builder.add(bits, _BITS(0x7FFF)), odd), _BITS(16)), ir.IntType(16)
        )

    return like.dtype(numba.float32 if like.dtype == numba.uint16 else like.dtype, like), emit


@numba.njit(inline="always")
def _passed(gradient: float, value: float, scale: float, shift: float) -> Any:
    return gradient if value * scale + shift > 0 else np.float32(0)


@_kernel
def sum_powers(maps: Array, origin: Array, partial: Array) -> None:
    """Sums of each channel's distance from `origin`, and of its square."""
    for chunk in numba.prange(len(partial)):
        first, second = partial[chunk, 0], partial[chunk, 1]
        for row in range(chunk * len(maps) // len(partial), (chunk + 1) * len(maps) // len(partial)):
            values = maps[row]
            for at in range(len(values)):
                distance = _widen(values[at]) - origin[at]
                first[at] += distance
                second[at] += distance * distance


@_kernel
def activate(maps: Array, scale: Array, shift: Array, out: Array) -> None:
    """`out` is ReLU(maps * scale + shift), for as many of the first channels as it has."""
    for row in numba.prange(len(maps)):
        values, results = maps[row], out[row]
        for at in range(len(results)):
            number = _widen(values[at]) * scale[at] + shift[at]
            results[at] = _narrow(np.float32(0) if number < 0 else number, out)


@_kernel
def gather_gradient(
    incoming: Array, maps: Array, scale: Array, shift: Array, mean: Array, total: Array | None, partial: Array
) -> None:
    """Take `incoming` back through `activate`, and add it to `total` if there is one.

    Sums what passed the ReLU, alone and times the maps' distance from `mean`.
    """
    for chunk in numba.prange(len(partial)):
        first, second = partial[chunk, 0], partial[chunk, 1]
        for row in range(chunk * len(maps) // len(partial), (chunk + 1) * len(maps) // len(partial)):
            arriving, values = incoming[row], maps[row]
            for at in range(len(arriving)):
                value = _widen(values[at])
                passed = _passed(_widen(arriving[at]), value, scale[at], shift[at])
                first[at] += passed
                second[at] += passed * (value - mean[at])
                if total is not None:
                    total[row, at] = _narrow(_widen(total[row, at]) + passed * scale[at], total)


@_kernel
def pass_gradient(
    incoming: Array, maps: Array, scale: Array, shift: Array, slope: Array, offset: Array, out: Array
) -> None:
    """`out` is `incoming`, taken back through `activate`, + maps * slope + offset."""
    for row in numba.prange(len(maps)):
        arriving, values, results = incoming[row], maps[row], out[row]
        for at in range(len(results)):
            value = _widen(values[at])
            passed = _passed(_widen(arriving[at]), value, scale[at], shift[at])
            results[at] = _narrow(passed * scale[at] + value * slope[at] + offset[at], out)


@_kernel
def add_linear(total: Array, maps: Array, start: int, slope: Array, offset: Array, out: Array) -> None:
    """`out` is total + maps * slope + offset, for its own number of channels from `start`."""
    for row in numba.prange(len(maps)):
        totals, values, results = total[row, start:], maps[row, start:], out[row]
        for at in range(len(results)):
            results[at] = _narrow(_widen(totals[at]) + _widen(values[at]) * slope[at] + offset[at], out)
