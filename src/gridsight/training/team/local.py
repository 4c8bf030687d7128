"""A team on one machine. The caller leads, so its messages, errors and result are those of any other run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from torch import distributed

from gridsight.core.threads import usable_cores
from gridsight.training.team import RankLost, Team
from gridsight.training.team.distributed import joining

_MEETING, _ORDERS = "meeting", "orders"


@contextmanager
def leading(size: int, module: str, orders: bytes) -> Iterator[Team]:
    """Start `size - 1` processes of `module`, each of which calls `following` and is given `orders`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / _ORDERS).write_bytes(orders)
        for rank in range(1, size):
            # -P keeps the user's own files from shadowing ours. Its own session keeps Ctrl-C for the leader.
            command = [sys.executable, "-P", "-m", module, str(folder), str(rank), str(size)]
            errors = stack.enter_context((folder / f"{rank}.log").open("wb"))
            follower = stack.enter_context(subprocess.Popen(command, stderr=errors, start_new_session=True))
            stack.callback(follower.kill)
        try:
            with _meeting(folder, 0, size) as team:
                yield team
        except RankLost as error:
            causes = [line for log in folder.glob("*.log") for line in log.read_text().splitlines()[-1:]]
            if causes:
                raise RankLost(causes[0]) from error
            raise


@contextmanager
def following() -> Iterator[tuple[Team, bytes]]:
    """For a process that `leading` started. The last line on its stderr is what the leader reports."""
    folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    with _meeting(folder, rank, size) as team:
        yield team, (folder / _ORDERS).read_bytes()


@contextmanager
def _meeting(folder: Path, rank: int, size: int) -> Iterator[Team]:
    """Ranks find each other through a file and talk over loopback, so no other machine can reach them."""
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        if sys.platform != "win32" and "GLOO_SOCKET_IFNAME" not in os.environ:
            os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
            stack.callback(os.environ.pop, "GLOO_SOCKET_IFNAME")
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(max(1, min(threads, usable_cores()) // size))
        yield stack.enter_context(
            joining(distributed.FileStore(str(folder / _MEETING), size), rank, size, rank)
        )
