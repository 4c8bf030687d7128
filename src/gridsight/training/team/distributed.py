"""A team of several ranks. Gradients go by NCCL between GPUs; all else, and all between CPUs, by gloo."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from gridsight.training.team import RankLost, Team, Value

_calls = itertools.count()


class DistributedTeam(Team):
    def __init__(self, local_rank: int) -> None:
        self.rank, self.size, self.local_rank = (
            distributed.get_rank(),
            distributed.get_world_size(),
            local_rank,
        )

    def from_leader(self, work: Callable[[], Value]) -> Value:
        box: list[Any] = [work() if self.leads else None]
        distributed.broadcast_object_list(box)
        return box[0]

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.size
        distributed.all_gather_object(values, value)
        return values

    def highest(self, *values: float) -> list[float]:
        # On the CPU, so that the host does not wait for a GPU.
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def synchronised(self, module: nn.Module, *, some_unused: bool) -> nn.Module:
        group = None
        if (device := next(module.parameters()).device).type == "cuda":
            torch.cuda.set_device(device)
            group = self._gpus
        return DistributedDataParallel(module, process_group=group, find_unused_parameters=some_unused)

    def share_buffers(self, module: nn.Module) -> None:
        for buffer in module.buffers():
            distributed.broadcast(buffer, src=0)

    @functools.cached_property
    def _gpus(self) -> Any:
        return distributed.new_group(backend="nccl") if distributed.is_nccl_available() else None


@contextmanager
def joining(store: distributed.Store, rank: int, size: int, local_rank: int) -> Iterator[Team]:
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    try:
        yield DistributedTeam(local_rank)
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


@contextmanager
def joining_torchrun() -> Iterator[Team]:
    store, rank, size = next(distributed.rendezvous("env://"))
    # torchrun's store outlives a restart and an earlier call, with the addresses that the ranks had then.
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT")
    attempt = distributed.PrefixStore(f"gridsight/{restarts}/{next(_calls)}", store)
    with joining(attempt, rank, size, int(os.environ.get("LOCAL_RANK", 0))) as team:
        yield team
