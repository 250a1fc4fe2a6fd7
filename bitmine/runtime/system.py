"""The memory and processors that the operating system lets this process use."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator

import psutil

_UNLIMITED = 1 << 62
# Counters in memory.stat that the kernel reclaims under pressure. Version 1 prefixes "total_".
_RECLAIMABLE_V2 = ("active_file", "inactive_file", "slab_reclaimable")
_RECLAIMABLE_V1 = ("total_active_file", "total_inactive_file")


def get_available_memory() -> int:
    """Return the bytes available under the machine's memory, the rlimits and the cgroup limits."""
    limits = *get_rlimit_available_bytes(), *get_cgroup_available_bytes()
    return max(0, min((psutil.virtual_memory().available, *limits)))


def get_cpu_count() -> int:
    """Return the number of processors in the affinity mask, capped by the cgroup CPU quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cpu_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min((cpu_count, *get_cgroup_cpu_quotas()))


def get_rlimit_available_bytes() -> Iterator[int]:
    if not hasattr(psutil, "RLIMIT_AS"):
        return
    import resource

    for rlimit, usage_field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (limit := resource.getrlimit(rlimit)[0]) != resource.RLIM_INFINITY:
            yield limit - getattr(psutil.Process().memory_info(), usage_field)


def get_cgroup_available_bytes(root: str = "") -> Iterator[int]:
    """Yield the available bytes, page cache included, of each cgroup that limits this process."""
    for directory, is_version_2 in _list_cgroup_directories("memory", root):
        limit_files = ("max", "high") if is_version_2 else ("limit_in_bytes",)
        limits = [_read_integers(f"{directory}/memory.{name}") for name in limit_files]
        if (
            limit := min((values[0] for values in limits if values), default=_UNLIMITED)
        ) >= _UNLIMITED:
            continue
        usage_file = "memory.current" if is_version_2 else "memory.usage_in_bytes"
        counters = dict(map(str.split, _read_text(f"{directory}/memory.stat").splitlines()))
        reclaimable = _RECLAIMABLE_V2 if is_version_2 else _RECLAIMABLE_V1
        reclaimable_bytes = sum(int(counters.get(name, 0)) for name in reclaimable)
        yield limit - sum(_read_integers(f"{directory}/{usage_file}")) + reclaimable_bytes


@functools.cache
def get_cgroup_cpu_quotas(root: str = "") -> list[int]:
    """Return the CPU quota, rounded up to processors, of each cgroup that limits this process."""
    quotas = []
    for directory, is_version_2 in _list_cgroup_directories("cpu", root):
        names = ("max",) if is_version_2 else ("cfs_quota_us", "cfs_period_us")
        values = [value for name in names for value in _read_integers(f"{directory}/cpu.{name}")]
        if len(values) == 2:
            quotas.append(math.ceil(values[0] / values[1]))
    return quotas


def _list_cgroup_directories(controller: str, root: str) -> Iterator[tuple[str, bool]]:
    """Yield the process's cgroup and its ancestors, as (directory, is_version_2) pairs.

    The directories of cgroups outside a container do not exist inside it.
    """
    for line in _read_text(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            names = path.rstrip("/").split("/")
            for depth in range(1, len(names) + 1):
                group = "/".join(names[:depth])
                yield f"{root}/sys/fs/cgroup/{controllers}{group}", not controllers


def _read_integers(path: str) -> list[int]:
    """Return the non-negative integers in a file. "max" and -1 (no limit) are skipped."""
    return [int(field) for field in _read_text(path).split() if field.isdigit()]


def _read_text(path: str) -> str:
    """Return "" if the file cannot be read. This is several times as fast as `Path.read_text`."""
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read())
    return ""
