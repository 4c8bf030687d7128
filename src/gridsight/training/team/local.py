"""A team on one machine. The caller leads, so its messages, errors and result are those of any other run."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch
from torch import distributed

from gridsight.core.threads import usable_cores
from gridsight.training.team import RankLost, Team
from gridsight.training.team.distributed import joining

_MEETING, _ORDERS = "meeting", "orders"
_SECONDS_FOR_LAST_WORDS = 2


@contextmanager
def leading(size: int, module: str, orders: bytes) -> Iterator[Team]:
    """Start `size - 1` processes of `module`, each of which calls `following` and is given `orders`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / _ORDERS).write_bytes(orders)
        try:
            with ExitStack() as stack:
                followers = [
                    stack.enter_context(_follower(module, folder, rank, size)) for rank in range(1, size)
                ]
                # Meeting would wait half an hour for one that could not start.
                while len(list(folder.glob("*.ready"))) < len(followers):
                    if any(follower.poll() is not None for follower in followers):
                        raise RankLost("another process of this run could not start")
                    time.sleep(0.02)
                yield stack.enter_context(_meeting(folder, 0, size))
        except RankLost as error:
            logs = (log.read_text(errors="replace") for log in folder.glob("*.log"))
            if causes := [line for log in logs for line in log.splitlines()[-1:]]:
                raise RankLost(causes[0]) from error
            raise


@contextmanager
def _follower(module: str, folder: Path, rank: int, size: int) -> Iterator[subprocess.Popen[bytes]]:
    # It imports from where the leader does. A session of its own keeps Ctrl-C for the leader.
    command = [sys.executable, "-P", "-m", module, str(folder), str(rank), str(size)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with (
        (folder / f"{rank}.log").open("wb") as errors,
        subprocess.Popen(command, stderr=errors, env=environment, start_new_session=True) as process,
    ):
        try:
            yield process
        except RankLost:
            with suppress(subprocess.TimeoutExpired):  # It drops its connections before it says why.
                process.wait(_SECONDS_FOR_LAST_WORDS)
            raise
        finally:
            process.kill()


@contextmanager
def following() -> Iterator[tuple[Team, bytes]]:
    """For a process that `leading` started. The last line on its stderr is what the leader reports."""
    folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    (folder / f"{rank}.ready").touch()
    with _meeting(folder, rank, size) as team:
        yield team, (folder / _ORDERS).read_bytes()


@contextmanager
def _meeting(folder: Path, rank: int, size: int) -> Iterator[Team]:
    """Ranks find each other through a file and, except on Windows, listen only on loopback."""
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            if sys.platform != "win32" and variable not in os.environ:
                os.environ[variable] = "lo0" if sys.platform == "darwin" else "lo"
                stack.callback(os.environ.pop, variable)
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(max(1, min(threads, usable_cores()) // size))
        yield stack.enter_context(
            joining(distributed.FileStore(str(folder / _MEETING), size), rank, size, rank)
        )
