"""What every command that reads a bundle shares: its options, its meter and its memory cap."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from click import option

from onlooker.bundle.memory_cap import capped
from onlooker.cli import options
from onlooker.errors import BundleError
from onlooker.progress import Progress
from onlooker.views.progress_meter import meter

Command = TypeVar("Command", bound=Callable[..., Any])

INCONCLUSIVE = 3
_VARIABLE, _DEFAULT_CAP = "ONLOOKER_MEMORY", "4G"

trust = option(
    "--trust",
    multiple=True,
    metavar="KEY",
    help="Accept only this signer: a .pub file, a folder of them, or an id. Repeatable.",
)
reveal = options.reveal
at = option(
    "--at", type=float, metavar="TIME", help="Seconds into the run, as `events` shows them."
)
policy = option(
    "--policy", type=Path, metavar="FILE", help="A task policy in place of the bundle's own."
)


def viewing(command: Command) -> Command:
    """The options that are the fields of a `Viewing`."""
    judging = (options.client, options.log, options.rules, policy, options.fail_on)
    for add in reversed((*judging, options.receipt_keys, options.require_receipts, trust, reveal)):
        command = add(command)
    return command


def memory_cap() -> tuple[str, int]:
    """As it was given, and in bytes."""
    cap = os.environ.get(_VARIABLE) or _DEFAULT_CAP
    return cap, options.size_of(cap, _VARIABLE) or 0


@contextlib.contextmanager
def guarded() -> Iterator[Progress]:
    """The reader refuses the bombs that it knows. The cap is for any other."""
    cap, size = memory_cap()
    try:
        with capped(size), meter(sys.stderr) as progress:
            yield progress
    except MemoryError:
        problem = f"the bundle needs more than {cap} of memory"
        raise BundleError(f"{problem}; if you trust it, raise {_VARIABLE}") from None
