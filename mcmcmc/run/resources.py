"""The cores and memory that this process may use."""

import os
import resource
import sys
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")
_PROCESS_STATUS = Path("/proc/self/status")


def count_usable_cores() -> int:
    """Return the number of cores allowed by CPU affinity, the SLURM allocation and cgroup quotas."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if "SLURM_CPUS_ON_NODE" in os.environ:
        limits.append(int(os.environ["SLURM_CPUS_ON_NODE"]))
    quotas = _read_cgroup_limits("", "cpu.max") + _read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    limits += [max(1, round(quota / period)) for quota, period in quotas]
    return min(limits)


def get_memory_limit() -> int:
    """Return the bytes that all ranks on this host may use, given physical memory, cgroups and SLURM."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    cgroup_limits = _read_cgroup_limits("", "memory.max") + _read_cgroup_limits("memory", "memory.limit_in_bytes")
    limits += [limit for (limit,) in cgroup_limits]
    allocated_megabytes = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", allocated_megabytes)):
        limits.append(megabytes << 20)
    return min(limits)


def get_process_memory_limit() -> int:
    """Return the resident bytes that this process can reach under `ulimit -v` and `ulimit -d`.

    These limits also count memory that is mapped but not resident, such as unused parts of libraries and stacks.
    """
    lines = _PROCESS_STATUS.read_text().splitlines() if _PROCESS_STATUS.exists() else []
    sizes = {tokens[0]: int(tokens[1]) << 10 for tokens in map(str.split, lines) if tokens[-1:] == ["kB"]}
    limits = [sys.maxsize]
    for limit_type, field in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        if (limit := resource.getrlimit(limit_type)[0]) != resource.RLIM_INFINITY:
            limits.append(max(1, limit - sizes.get(field, 0) + sizes.get("VmRSS:", 0)))
    return min(limits)


def _read_cgroup_limits(controller: str, *file_names: str) -> list[list[int]]:
    """Return the integers in `file_names` for this process's cgroup and each ancestor, where a limit is set.

    `controller` names a cgroup v1 hierarchy, and is empty for cgroup v2.
    """
    limits = []
    for line in _PROCESS_CGROUP_FILE.read_text().splitlines() if _PROCESS_CGROUP_FILE.exists() else ():
        _, controllers, cgroup = line.split(":", 2)
        if controller in controllers.split(","):
            cgroup_path = Path(cgroup.lstrip("/"))
            for directory in (cgroup_path, *cgroup_path.parents):
                paths = [_CGROUP_ROOT / controller / directory / name for name in file_names]
                if all(os.access(path, os.R_OK) for path in paths):
                    limits.append([token for path in paths for token in path.read_text().split()])
    return [list(map(int, tokens)) for tokens in limits if tokens[0] not in ("max", "-1")]
