"""How many CPUs this process can keep busy."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")  # inside a container, its own
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # v2, v1


def usable_cpus() -> int:
    """Those that its affinity allows, or fewer under a container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, _quota() or allowed or 1)


def _quota() -> int | None:
    for names in _QUOTA_FILES:
        try:
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
        except OSError:
            continue
        return math.ceil(int(quota) / int(period)) if quota.isdigit() else None  # "max" or -1
    return None
