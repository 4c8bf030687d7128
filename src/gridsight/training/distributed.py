"""The processes that train one model together, and their launch.

Gradients go by NCCL between GPUs. All else, and everything between CPUs, goes by gloo.
"""

import functools
import itertools
import logging
import os
import re
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from gridsight.core.errors import GridsightError
from gridsight.core.threads import usable_cores

_STORE, _PAYLOAD = "store", "payload"
_SECONDS_FOR_LAST_WORDS = 2
_calls = itertools.count()


class RankLost(GridsightError):
    """Another process of the group has ended."""


class ProcessGroup:
    """A process working alone. In a larger group, every rank must make the same calls in the same order."""

    rank = 0
    size = 1
    local_rank = 0
    """Among the ranks on this machine."""

    @property
    def is_main(self) -> bool:
        """Only the main rank writes files and shows progress."""
        return self.rank == 0

    def broadcast[Value](self, work: Callable[[], Value]) -> Value:
        """The main rank alone does `work`, and every rank gets its result."""
        return work()

    def all_gather[Value](self, value: Value) -> list[Value]:
        """Every rank's value, in the order of the ranks."""
        return [value]

    def all_reduce_max(self, *values: float) -> list[float]:
        """For each of `values`, the highest that any rank has."""
        return list(values)

    def data_parallel(self, module: nn.Module, *, find_unused_parameters: bool) -> nn.Module:
        """`module`, with its gradients averaged over the ranks."""
        return module

    def broadcast_buffers(self, module: nn.Module) -> None:
        """Give every rank the main one's batch norm statistics."""


class _DistributedGroup(ProcessGroup):
    def __init__(self, rank: int, size: int, local_rank: int) -> None:
        self.rank, self.size, self.local_rank = rank, size, local_rank

    def broadcast[Value](self, work: Callable[[], Value]) -> Value:
        box: list[Any] = [work() if self.is_main else None]
        distributed.broadcast_object_list(box)
        return box[0]

    def all_gather[Value](self, value: Value) -> list[Value]:
        values = [value] * self.size
        distributed.all_gather_object(values, value)
        return values

    def all_reduce_max(self, *values: float) -> list[float]:
        # On the CPU, so that the host does not wait for a GPU.
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def data_parallel(self, module: nn.Module, *, find_unused_parameters: bool) -> nn.Module:
        group = None
        if (device := next(module.parameters()).device).type == "cuda":
            torch.cuda.set_device(device)
            group = self._gpus
        return DistributedDataParallel(
            module, process_group=group, find_unused_parameters=find_unused_parameters
        )

    def broadcast_buffers(self, module: nn.Module) -> None:
        for buffer in module.buffers():
            distributed.broadcast(buffer, src=0)

    @functools.cached_property
    def _gpus(self) -> Any:
        return distributed.new_group(backend="nccl") if distributed.is_nccl_available() else None


@contextmanager
def join_torchrun() -> Iterator[ProcessGroup]:
    store, rank, size = next(distributed.rendezvous("env://"))
    # torchrun's store outlives a restart and an earlier call, with the addresses that the ranks had then.
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT")
    attempt = distributed.PrefixStore(f"gridsight/{restarts}/{next(_calls)}", store)
    with ExitStack() as stack:
        if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) < size:
            stack.enter_context(_using_interface("GLOO", _interface_to_main(attempt, rank, size)))
        yield stack.enter_context(_join(attempt, rank, size, int(os.environ.get("LOCAL_RANK", 0))))


def _interface_to_main(store: distributed.Store, rank: int, size: int) -> str | None:
    """The network interface by which this machine reaches the main one.

    By itself, gloo offers the address of the machine's own name, which Debian and Ubuntu make a loopback
    one. For the same reason, the main machine's address is the one that the last machine knows it by.
    """
    import psutil

    if rank == size - 1:
        store.set("main", str(socket.getaddrinfo(os.environ["MASTER_ADDR"], None)[0][4][0]))
    main = store.get("main").decode()
    with socket.socket(socket.AF_INET6 if ":" in main else socket.AF_INET, socket.SOCK_DGRAM) as route:
        route.connect((main, int(os.environ["MASTER_PORT"])))  # This sends nothing.
        own = route.getsockname()[0]
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, addresses in interfaces if own in (one.address for one in addresses)), None)


@contextmanager
def _using_interface(backend: str, interface: str | None) -> Iterator[None]:
    """Unless the user has chosen one. On Windows, gloo cannot be given an interface."""
    variable = f"{backend}_SOCKET_IFNAME"
    with ExitStack() as stack:
        if interface and sys.platform != "win32" and variable not in os.environ:
            os.environ[variable] = interface
            stack.callback(os.environ.pop, variable)
        yield


@contextmanager
def launch(size: int, module: str, payload: bytes) -> Iterator[ProcessGroup]:
    """Start `size - 1` workers that run `module`, which calls `join_as_worker` and is given `payload`.

    The caller is the main rank, so its callbacks, messages, errors and result are those of any other run.
    """
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, Std, start_processes

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        (folder / _PAYLOAD).write_bytes(payload)
        launcher_log = logging.getLogger("torch.distributed.elastic.multiprocessing.api")
        stack.callback(launcher_log.setLevel, launcher_log.level)
        launcher_log.setLevel(logging.CRITICAL)  # It reports every worker that is ended as a failure.
        # The workers import from where this process does.
        environment = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        commands = {rank - 1: ("-P", "-m", module, scratch, rank, size) for rank in range(1, size)}
        # On the main thread, the launcher would take over the caller's signal handlers for good.
        with ThreadPoolExecutor(1) as thread:
            workers = thread.submit(
                start_processes,
                "gridsight",
                sys.executable,
                commands,
                dict.fromkeys(commands, environment),
                DefaultLogsSpecs(scratch, redirects=Std.ERR),
            ).result()
        stack.callback(workers.close, getattr(signal, "SIGKILL", signal.SIGTERM))
        try:
            # Joining would wait half an hour for a worker that could not start.
            while len(list(folder.glob("*.ready"))) < len(commands):
                if workers.wait(0.02, period=0.02):
                    raise RankLost("another process of this run could not start")
            with _join_locally(folder, 0, size) as group:
                yield group
        except RankLost as error:
            workers.wait(
                _SECONDS_FOR_LAST_WORDS, period=0.05
            )  # One drops its connections before it says why.
            logs = (Path(path).read_text(errors="replace") for path in workers.stderrs.values())
            if causes := [line for text in logs for line in text.splitlines()[-1:]]:
                raise RankLost(causes[0]) from error
            raise


@contextmanager
def join_as_worker() -> Iterator[tuple[ProcessGroup, bytes]]:
    """For a process that `launch` started. The last line on its stderr is what the main rank reports."""
    folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    (folder / f"{rank}.ready").touch()
    with _join_locally(folder, rank, size) as group:
        yield group, (folder / _PAYLOAD).read_bytes()


@contextmanager
def _join_locally(folder: Path, rank: int, size: int) -> Iterator[ProcessGroup]:
    """Ranks find each other through a file and, except on Windows, listen only on loopback."""
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        for backend in ("GLOO", "NCCL"):
            stack.enter_context(_using_interface(backend, "lo0" if sys.platform == "darwin" else "lo"))
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(max(1, min(threads, usable_cores()) // size))
        yield stack.enter_context(_join(distributed.FileStore(str(folder / _STORE), size), rank, size, rank))


@contextmanager
def _join(store: distributed.Store, rank: int, size: int, local_rank: int) -> Iterator[ProcessGroup]:
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    try:
        yield _DistributedGroup(rank, size, local_rank)
    except RuntimeError as error:
        # gloo's errors have no class of their own, and begin with its source file.
        if isinstance(error, distributed.DistError) or "gloo" in str(error):
            cause = re.sub(r"^\[.*?\] *", "", str(error).strip().split("\n")[0])
            raise RankLost(
                f"lost contact with another process of this run ({cause}); add --resume"
            ) from error
        raise
    finally:
        distributed.destroy_process_group()
