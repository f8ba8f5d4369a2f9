"""The allocator's settings, which are the same for both sides of a race.

By default glibc hands large freed blocks back to the system, so that PyTorch must fault its
activations in again at every step. Our side keeps its buffers, and would win by that.
"""

import ctypes
import platform

# Each setting has its variable in the environment, its number for `mallopt`, and its value. Large
# blocks come from the heap like any other, and the heap is never trimmed.
_SETTINGS = (("MALLOC_MMAP_MAX_", -4, 0), ("MALLOC_TRIM_THRESHOLD_", -1, -1))


def keep_freed_memory() -> dict[str, int]:
    """Makes this process reuse what it frees, and gives the settings. They need glibc."""
    if platform.libc_ver()[0] != "glibc":
        return {}
    mallopt = ctypes.CDLL(None).mallopt
    return {name: value for name, number, value in _SETTINGS if mallopt(number, value)}
