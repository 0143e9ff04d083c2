"""Tune the memory allocator of a process that is ours alone: the command line's, or a worker's."""

import ctypes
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
