"""A limit on the memory that reading a stranger's bundle may take."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def capped(size: int) -> Iterator[None]:
    """`size` is on top of what the process has already, as a long-lived worker may have much."""
    if sys.platform != "linux":  # elsewhere the limit does not cover mapped memory
        yield
        return
    import resource

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    lower = [limit for limit in (size and size + held, *limits) if 0 < limit < 1 << 63]
    resource.setrlimit(resource.RLIMIT_DATA, (min(lower, default=limits[0]), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
