"""How much memory this process may still take. On a shared machine that is seldom what the machine has free."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# Where cgroups, version 2 and version 1, are mounted, and the files of their limit and their use.
_CGROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", "memory.current"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
}


def free_memory_bytes() -> int:
    """The least that is left of the machine's memory, a container's or a job's limit, and a ``ulimit``."""
    return max(0, min([int(psutil.virtual_memory().available), *_left_in_cgroups(), *_left_in_ulimits()]))


def _left_in_cgroups() -> Iterator[int]:
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _CGROUPS:
            mount, limit, used = _CGROUPS[controller]
            for group in (Path(path), *Path(path).parents):
                with suppress(OSError, ValueError):  # this level is not visible here, or has no limit
                    allowed, taken = (int(Path(f"{mount}{group}", name).read_text()) for name in (limit, used))
                    yield allowed - taken


def _left_in_ulimits() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
