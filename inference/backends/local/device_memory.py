"""Measures how many bytes a device really has free."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
UNLIMITED = 2**60  # version 1 of cgroups writes a larger number than this for no limit


class CgroupNames(NamedTuple):
    """Where one version of cgroups states a group's memory."""

    limit_file: str
    usage_file: str
    cache_key: str  # in memory.stat, for the part of the usage that is only file cache


# By controller, which is empty in version 2 and "memory" in version 1.
CGROUP_NAMES = {
    "": CgroupNames("memory.max", "memory.current", "inactive_file"),
    "memory": CgroupNames("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def gpu_indices(device: torch.device) -> Sequence[int]:
    """Return a CUDA device's GPU indices. A bare `cuda` means all the GPUs."""
    return range(torch.cuda.device_count()) if device.index is None else [device.index]


def free_memory(device: torch.device) -> int:
    """Count the bytes that this process could still allocate on a device."""
    if device.type == "cuda":
        return sum(map(_free_on_gpu, gpu_indices(device)))
    free = min([psutil.virtual_memory().available, *_free_in_containers()])
    if device.type == "mps":
        return min(free, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return free


def _free_on_gpu(index: int) -> int:
    cached_by_torch = torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)
    free, _total = torch.cuda.mem_get_info(index)
    return free + cached_by_torch


def _free_in_containers() -> Iterator[int]:
    """Yield the free bytes of this process's cgroup, and of each one above it.

    A container sees all of its host's memory, but any of these groups may limit it.
    """
    if not OWN_CGROUPS.exists():
        return
    for line in OWN_CGROUPS.read_text().splitlines():
        # For example, "0::/user.slice" in version 2, or "4:memory:/docker/1a2b" in version 1.
        _, controller, name = line.split(":", 2)
        if controller not in CGROUP_NAMES:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError, KeyError):  # no such group, or "max"
                yield _free_in_cgroup(CGROUP_ROOT / controller / folder, CGROUP_NAMES[controller])


def _free_in_cgroup(folder: Path, names: CgroupNames) -> int:
    """Return a cgroup's memory limit less its usage. Inactive file cache counts as free."""
    limit = int((folder / names.limit_file).read_text())
    if limit >= UNLIMITED:
        return limit
    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    usage = int((folder / names.usage_file).read_text())
    file_cache = int(counts[names.cache_key])
    return max(limit - usage + file_cache, 0)
