"""The processes that train one model together. This module imports no torch: most runs are a team of one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from gridsight.core.errors import GridsightError

if TYPE_CHECKING:
    from torch import nn

Value = TypeVar("Value")


class RankLost(GridsightError):
    """Another process of the team has ended."""


class Team:
    """A process working alone. In a larger team, every rank must make the same calls in the same order."""

    rank = 0
    size = 1
    local_rank = 0
    """Among the ranks on this machine."""

    @property
    def leads(self) -> bool:
        """Only the leader writes files and shows progress."""
        return self.rank == 0

    def from_leader(self, work: Callable[[], Value]) -> Value:
        """The leader alone does `work`, and every rank gets its result."""
        return work()

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in the order of the ranks."""
        return [value]

    def highest(self, *values: float) -> list[float]:
        """For each of `values`, the highest that any rank has."""
        return list(values)

    def synchronised(self, module: "nn.Module", *, some_unused: bool) -> "nn.Module":
        """`module`, with its gradients averaged over the ranks. `some_unused` if a loss may skip weights."""
        return module

    def share_buffers(self, module: "nn.Module") -> None:
        """Give every rank the leader's batch norm statistics."""
