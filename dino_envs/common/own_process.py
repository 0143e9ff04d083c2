"""Tune a process that is ours alone: the command line's, or a worker's."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # their numbers in glibc's malloc.h


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for the next tensor.

    By default it gives each large one back to the system, and faulting it in again slows small networks.
    This cannot be undone, so it is never done to a caller's process.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_TRIM_THRESHOLD, 512 * 2**20)


def limit_spinning() -> None:
    """Make OpenMP's threads sleep soon when they have to wait. It works only before torch is imported.

    By default they spin for milliseconds, which makes two runs on the same cores ten times slower.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
