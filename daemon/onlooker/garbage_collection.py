"""Python's collector of cycles, where it would only cost time."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For work whose objects live to the end, as modules and a run's facts do."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on and not gc.get_freeze_count():
            gc.freeze()  # with the next line, this makes them old without a look at any
            gc.unfreeze()
        if was_on:
            gc.enable()
