"""What this process may use of the machine, by its affinity, its control groups and the user's settings."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
LOOP_MEMORY = "NUMTAPE_LOOP_MEMORY_MB"


def cores() -> int:
    """The cores that the process may run on, or fewer if a container's quota of CPU time would not fill them."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _groups("cpu"):
        match _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def memory() -> int:
    """The bytes of physical memory, or a container's limit if that is lower."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _groups("memory"):
        sizes += _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes")
    return min(sizes)


def loop_memory() -> int:
    """The bytes that the loops of one call may keep for its derivatives."""
    budget = bytes_set_by(LOOP_MEMORY)
    return memory() // 2 if budget is None else budget


def bytes_set_by(variable: str) -> int | None:
    """The size that an environment variable gives in MiB, or None if it is unset."""
    text = os.environ.get(variable, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"{variable} is {text!r}. Set it to a whole number of MiB, or unset it for the default.")
    return int(text) * 2**20 if text else None


def _groups(controller: str) -> Iterator[Path]:
    """The process's group and all above it, since each may set a limit. In a container only the top may exist."""
    try:
        lines = _MEMBERSHIPS.read_text().splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        # Version 2 has one tree and names no controller. Version 1 has a tree for each.
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            yield from (_GROUPS / (controllers and controller) / part for part in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """Nothing, if a file is missing or says "max" or -1 for no limit."""
    try:
        numbers = [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []
