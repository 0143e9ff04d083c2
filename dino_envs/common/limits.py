"""Refuse what cannot fit in memory before any work starts."""

import contextlib
import sys
from pathlib import Path

from dino_envs.common.errors import UserError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
ALWAYS_FITS = 2**26  # bytes, for which the limit is not worth looking up


def memory_limit() -> int:
    """The least of the machine's memory, a container's quota and the process's own limit."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for file in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    if sys.platform != "win32":
        import resource

        address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
        if address_space != resource.RLIM_INFINITY:
            limits.append(address_space - psutil.Process().memory_info().vms)
    return min(limits)


def check_memory(what: str, needed: float, mend: str) -> None:
    """Refuse `what` if the bytes that it `needed` cannot fit. `mend` tells the user what to lower."""
    if needed <= ALWAYS_FITS:
        return
    limit = memory_limit()
    if needed > limit:
        raise UserError(
            f"{what} would take about {needed / 1e9:,.1f} GB of memory, and the limit here is "
            f"{limit / 1e9:,.1f} GB. {mend}"
        )
