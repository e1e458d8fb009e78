"""The processes that train together under torchrun. Without it, the group is this process alone."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from kneekit.errors import KneekitError, ModelError, TrainingError
from kneekit.models.devices import find_devices

Value = TypeVar("Value")


@dataclass(frozen=True)
class DistributedGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Every process's value, by rank."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def copy_from_leader(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, 0)

    def by_leader(self, work: Callable[[], Value]) -> Value:
        """Run ``work`` on the leader alone. All wait for it, and get its result or its error."""
        outcome: Value | KneekitError | None = None
        if self.leads:
            try:
                outcome = work()
            except KneekitError as error:
                outcome = error
        shared: Any = self.gather(outcome)[0]
        if isinstance(shared, KneekitError):
            raise shared
        result: Value = shared
        return result


def _world_size() -> int:
    if dist.is_initialized():
        return dist.get_world_size()
    size = os.environ.get("WORLD_SIZE", "").strip() or "1"
    if not size.isdecimal() or int(size) < 1:
        raise TrainingError(f"The variable WORLD_SIZE is {size!r}, which is not a number of processes. Unset it.")
    unset = [name for name in ("RANK", "MASTER_ADDR", "MASTER_PORT") if not os.environ.get(name)]
    if int(size) > 1 and unset:
        raise TrainingError(
            f"The variable WORLD_SIZE is {size}, but torchrun did not start this process (not set: {', '.join(unset)})"
            f". Unset WORLD_SIZE to train alone, or run: torchrun --nproc-per-node {size} -m kneekit train ..."
        )
    return int(size)


@contextmanager
def join_group(device: str) -> Iterator[DistributedGroup]:
    """Join the processes that torchrun started, one GPU each, or else take the first device."""
    size = _world_size() if "WORLD_SIZE" in os.environ else 1
    devices = find_devices(device)
    local_rank = int(os.environ.get("LOCAL_RANK", 0)) if size > 1 and devices[0].type == "cuda" else 0
    if local_rank >= len(devices):
        raise ModelError(f"Process {local_rank} has no GPU: there are {len(devices)}. Lower --nproc-per-node.")
    own = devices[local_rank]
    if own.type == "cuda":
        torch.cuda.set_device(own)
    starts = size > 1 and not dist.is_initialized()
    if starts:
        dist.init_process_group("nccl" if own.type == "cuda" else "gloo")
    try:
        yield DistributedGroup(own, dist.get_rank() if size > 1 else 0, size)
    finally:
        if starts:
            dist.destroy_process_group()
