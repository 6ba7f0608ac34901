"""Record a command, then judge it."""

import sys
from typing import TYPE_CHECKING, Any

from onlooker.api.run_options import RunOptions, with_parameters_of
from onlooker.errors import HostError
from onlooker.import_path import own_imports

if TYPE_CHECKING:
    from onlooker.verdict import Verification


@with_parameters_of(RunOptions)
def run(*arguments: Any, **options: Any) -> "Verification":
    """Run `command` under the probes, seal the evidence, and return the verdict on it.

    The options are those of `onlooker run`. `cwd`, `env` and the streams (open files or
    descriptors) are the command's, and default to the caller's own. The evidence is in the
    folder `result.bundle`. `socket` names the daemon that does the recording. The secrets in
    the verdict are masked unless you `reveal` them.

    Any of `cpus`, `memory` (in bytes), `pids`, `network`, `writable`, `read_only` and `hide` puts
    the command in a cage, where `env` defaults to a fixed one. `variables` are those of `--env`.

    Raises `OnlookerError` for bad arguments, broken rules, or a host that cannot record.
    """
    if sys.platform != "linux":
        raise HostError(f"recording needs Linux, not {sys.platform}")
    with own_imports():
        from onlooker.api.run_steps import record_and_judge

        return record_and_judge(RunOptions(*arguments, **options))
