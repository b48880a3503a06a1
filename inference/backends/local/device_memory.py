"""How many bytes a device really has free."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import torch

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller, for version 2 and version 1: the limit, the use, and the use that is only cache.
CGROUP_NAMES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
UNLIMITED = 2**60


def gpu_indices(device: torch.device) -> Sequence[int]:
    """`cuda` without a number stands for all the GPUs, as a model is then spread over them."""
    return range(torch.cuda.device_count()) if device.index is None else [device.index]


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return sum(map(_free_on_gpu, gpu_indices(device)))
    free = min([psutil.virtual_memory().available, *_free_in_containers()])
    if device.type == "mps":
        return min(free, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return free


def _free_on_gpu(index: int) -> int:
    kept_by_torch = torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)
    return torch.cuda.mem_get_info(index)[0] + kept_by_torch


def _free_in_containers() -> Iterator[int]:
    """A container sees all of its host's memory. Its own group, or any above, may limit it."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in CGROUP_NAMES:
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError, KeyError):  # no such group, or "max"
                    yield _free_in(CGROUP_ROOT / controller / folder, *CGROUP_NAMES[controller])


def _free_in(folder: Path, limit_file: str, usage_file: str, cache_key: str) -> int:
    limit = int((folder / limit_file).read_text())
    if limit >= UNLIMITED:
        return limit
    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    return max(limit - int((folder / usage_file).read_text()) + int(counts[cache_key]), 0)
