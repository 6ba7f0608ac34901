"""A limit on the memory that reading a stranger's bundle may take."""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def capped(size: int) -> Iterator[None]:
    if sys.platform != "linux":  # elsewhere the limit does not cover mapped memory
        yield
        return
    import resource

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    lower = [limit for limit in (size, *limits) if 0 < limit < 1 << 63]
    resource.setrlimit(resource.RLIMIT_DATA, (min(lower, default=limits[0]), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
