"""How much memory this process may still take. On a shared machine that is seldom what the machine has free."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# Where cgroups, version 2 and version 1, are mounted, the files of their limit and their use, and the rows of
# memory.stat that count cached files. Those are part of the use, but the kernel drops them when memory is asked for.
_CGROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "/sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
_OWN_CGROUPS = Path("/proc/self/cgroup")


def free_memory_bytes() -> int:
    """The least that is left of the machine's memory, a container's or a job's limit, and a ``ulimit``."""
    return max(0, min([int(psutil.virtual_memory().available), *_left_in_cgroups(), *_left_in_ulimits()]))


def _left_in_cgroups() -> Iterator[int]:
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _CGROUPS:
            mount, limit, used, cached = _CGROUPS[controller]
            for group in (Path(path), *Path(path).parents):
                with suppress(OSError, ValueError):  # this level is not visible here, or has no limit
                    allowed, taken = (int(Path(f"{mount}{group}", name).read_text()) for name in (limit, used))
                    yield allowed - taken + _sum_of_rows(Path(f"{mount}{group}", "memory.stat"), cached)


def _sum_of_rows(path: Path, names: tuple[str, ...]) -> int:
    rows = (line.split() for line in (path.read_text().splitlines() if path.exists() else ()))
    return sum(int(value) for name, value in rows if name in names)


def _left_in_ulimits() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
