"""Where PyTorch computes, and in which precision."""

import ctypes
import logging
import platform
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

import torch
from torch import Tensor, nn

from gridsight.core.choices import Precision
from gridsight.core.errors import GridsightError
from gridsight.core.threads import usable_cores

log = logging.getLogger("gridsight")


# From malloc.h and mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_DEFAULT_MMAP_MAX = 65536
_LARGEST_AUTOMATIC_TRIM_THRESHOLD = 64 << 20
_NEVER = -1


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    @classmethod
    def choose(cls, device: str = "auto", precision: Precision = "auto", *, rank: int | None = None) -> Self:
        """`device` is `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. bf16 is used only where it is native.

        `rank` is a process's place among several on this machine, each of which needs a GPU of its own.
        """
        chosen = _device(device, rank)
        return cls(chosen, precision == "auto" and _has_native_bf16(chosen))

    def __str__(self) -> str:
        name = (
            torch.cuda.get_device_name(self.device)
            if self.device.type == "cuda"
            else self.device.type.upper()
        )
        return f"{name} in {'bf16' if self.bf16 else 'float32'}"

    @property
    def can_compile(self) -> bool:
        """For a GPU. Triton builds its launchers with a C compiler, and bf16 marks the GPUs it supports."""
        has_tools = find_spec("triton") and (shutil.which("gcc") or shutil.which("clang"))
        return self.device.type == "cuda" and self.bf16 and bool(has_tools)

    def place[Module: nn.Module](self, module: Module) -> Module:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def staged(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """In memory from which the device can copy while the host goes on."""
        if self.device.type != "cuda":
            return tensors
        with torch.cuda.device(self.device):  # Or a loader's thread would open the first GPU.
            return tuple(tensor.pin_memory() for tensor in tensors)

    def to_device(self, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        """Only CUDA keeps a source's memory alive until a copy that it has put off is done."""
        return tuple(tensor.to(self.device, non_blocking=self.device.type == "cuda") for tensor in tensors)

    @contextmanager
    def explaining_memory(self, advice: Callable[[], str]) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:  # The CPU's allocator has no class of error of its own.
            if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
                raise GridsightError(f"{self.device}: ran out of memory; {advice()}") from error
            raise

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def seed(self, seed: int) -> None:
        """Seed the CPU's generator and this device's, and no other's."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.init()
            torch.cuda.default_generators[self.device.index].manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)

    def own_generators(self) -> AbstractContextManager[Any]:
        """After the block, the caller's generators are as they were."""
        if self.device.type == "cpu":
            return torch.random.fork_rng([])
        return torch.random.fork_rng([self.device], device_type=self.device.type)


@contextmanager
def threads_within_quota() -> Iterator[None]:
    """PyTorch counts the machine's cores, of which a container may have only a few."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, usable_cores()))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from returning memory to the system between steps, only to fault it in page by page."""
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


def _device(name: str, rank: int | None) -> torch.device:
    gpus = torch.cuda.device_count()
    present = [
        "cpu",
        *(f"cuda:{index}" for index in range(gpus)),
        *["mps"] * torch.backends.mps.is_available(),
    ]
    wanted = "cuda:0" if name == "cuda" or (name == "auto" and gpus) else name
    if wanted == "auto":  # Apple's GPU cannot be shared among ranks.
        wanted = present[-1] if rank is None else "cpu"
    if wanted not in present:
        raise GridsightError(f"{name}: no such device here; choose from {', '.join(present)}")
    device = torch.device(wanted)
    if device.type == "mps" and rank is not None:
        raise GridsightError("mps: is one device; leave out --devices, or add --device cpu")
    if device.type != "cuda":
        return device
    if (index := device.index + (rank or 0)) >= gpus:
        raise GridsightError(f"cuda:{index}: no such device here; use fewer --devices, or --device cpu")
    if not (cause := _cuda_failure(index)):
        return torch.device("cuda", index)
    if name != "auto":
        raise GridsightError(f"{name}: this PyTorch cannot use that GPU ({cause}); add --device cpu")
    log.warning("Using the CPU, because this PyTorch cannot use the GPU (%s)", cause)
    return torch.device("cpu")


def _cuda_failure(index: int) -> str | None:
    """A GPU is counted even if its driver is too old or the build has no kernels for it, so one is tried."""
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch explains both at length.
            torch.ones(1, device=f"cuda:{index}").add_(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().split("\n")[0].split(". ")[0]
    return None


def _has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # The second is what the processor has, whether or not PyTorch has been told to do without it.
    in_use, has = torch.backends.cpu.get_cpu_capability(), torch.cpu.get_capabilities()
    return device.type == "cpu" and in_use == "AVX512" and bool(has.get("avx512_bf16"))
