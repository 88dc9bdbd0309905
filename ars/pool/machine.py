"""The cores and the memory that this process may really use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The affinity mask's cores, or the control group's CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroup_folders("cpu"):
        quota = _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_memory() -> int:
    """Bytes of RAM, or the control group's limit if that is less."""
    limits = [psutil.virtual_memory().total]
    for folder in _cgroup_folders("memory"):
        limits += _numbers(folder, "memory.max") or _numbers(folder, "memory.limit_in_bytes")
    return min(limits)


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Our own group and its ancestors, whose limits all apply, in cgroup v2 and v1."""
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = _CGROUP_ROOT / controller if controllers else _CGROUP_ROOT
            own = Path(group.lstrip("/"))
            yield from (root / part for part in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in these files, or none if one of them stands for no limit (`max`, -1)."""
    words = [word for name in names for word in _read(folder / name).split()]
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
