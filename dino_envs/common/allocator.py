"""The allocator of a process that is ours alone: the command line's, or a worker's."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc gives each large tensor back to the system, and faulting it in again slows small networks.

    This cannot be undone, so it is never done to a caller's process.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 512 * 2**20)
