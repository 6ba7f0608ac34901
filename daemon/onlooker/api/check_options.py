"""From the options and the policy of a run to its check."""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from onlooker.api.cage_options import readers_folders
from onlooker.api.run_environment import ResolvedRun
from onlooker.api.run_options import RunOptions
from onlooker.api.verify import listed
from onlooker.bundle.check_record import DEFAULT_TIMEOUT, CheckSettings
from onlooker.errors import HostError, UsageError
from onlooker.recorder.caller.session import Check
from onlooker.rules.packs import RuleSet
from onlooker.rules.policies import anchored
from onlooker.text import raw, spelled, valid

if TYPE_CHECKING:
    from onlooker.check.task_check import Copies


def settings_of(options: RunOptions, rules: RuleSet) -> CheckSettings | None:
    """An option goes before a policy, and paths add up."""
    packs = [pack.content for pack in reversed(rules.packs)]
    command = next(filter(None, [options.check, *(pack.check for pack in packs)]), None)
    timeouts = [options.check_timeout, *(pack.check_timeout for pack in packs), DEFAULT_TIMEOUT]
    deliverable = [valid(spelled(path)) for path in listed(options.deliverable)]
    if command is None:
        if deliverable or options.check_timeout:
            raise UsageError("--deliverable and --check-timeout need --check")
        return None
    deliverable += (path for pack in packs for path in pack.deliverable)
    return CheckSettings(
        spelled(command),
        next(filter(None, timeouts)),
        [glob for path in deliverable for glob in anchored(path)],
        [glob for pack in packs for path in pack.test_files for glob in anchored(path)],
    )


def prepared_check(
    settings: CheckSettings,
    run: ResolvedRun,
    rules: RuleSet,
    copies: "Copies",
    held: contextlib.ExitStack,
) -> Check:
    from onlooker.check.task_check import TaskCheck

    if copies.workspace == "/":
        raise UsageError("the workspace of a run with a check cannot be /")
    lists = RuleSet(["reward-hacking"]).lists | rules.lists
    try:
        check = TaskCheck(settings, copies, lists, run.options.progress)
    except (HostError, OSError) as error:
        raise HostError(f"the check cannot be run here: {error}") from None
    held.callback(check.close)
    return check.results


def caged_copies(settings: CheckSettings, run: ResolvedRun, bundle: Path | None) -> "Copies":
    from onlooker.check.caged_copies import CagedCopies
    from onlooker.check.disk import HostDisk

    command, workspace = run.command, run.workspace
    # What is hidden from the agent may well be the check's own tests.
    private = (os.fsdecode(raw(path)) for path in (run.cage.hidden if run.cage else ()))
    hidden = [
        real
        for path in private
        if not Path(real := os.path.realpath(path)).is_relative_to(workspace)
        and spelled(path) not in settings.command
    ]
    hidden += readers_folders(bundle, run.owner, command.identity)
    disk = HostDisk(os.path.realpath(bundle) if bundle else None)
    return CagedCopies(workspace, command.environment, command.identity, hidden, run.cage, disk)
