"""The three ways in which a run begins: a caller's command, an attachment, and a watch."""

import os
from collections.abc import Coroutine
from pathlib import Path

from onlooker.api.daemon_messages import AttachOptions
from onlooker.api.task_brief import check_planted
from onlooker.bundle.manifest import Assignment
from onlooker.errors import UsageError
from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel
from onlooker.recorder.kernel import ring
from onlooker.recorder.kernel.probes import Tap
from onlooker.recorder.messages import Begin, RecordingSpec, Rights, RunRules
from onlooker.recorder.recording import Requester
from onlooker.recorder.targets.cgroup import AttachedCgroup, WatchedCgroup
from onlooker.recorder.targets.requested import requester_of, target_of
from onlooker.rules.stored_rules import with_terms
from onlooker.service.config import Config
from onlooker.service.runs import ActiveRun, RunTable
from onlooker.text import printable

_CALLER_PATIENCE = 600.0


async def for_caller(runs: RunTable, caller: Channel, request: Begin) -> str | None:
    """Record the caller's child, or its container. Returns the head of the sealed hash chain."""
    config, spec, asked = runs.shared.config, request.spec, request.for_daemon
    requester, rights = requester_of(request, caller), peer_credentials.rights_of(caller)
    # Whoever may use the engine is as good as root. Others get only their own processes.
    if rights.uid and config.container_group not in (rights.gid, *rights.groups):
        requester = requester._replace(rights=rights)
    ring_size = ring.checked_size(spec.ring_size or config.ring_size)
    if rights.uid and ring_size > max(config.ring_size, ring.DEFAULT_SIZE):
        raise UsageError("only root can ask the daemon for so large a ring")
    run = runs.admit(asked.run_id, requester.owner, "run", asked.rules)
    async with run:
        spec.quota = min(spec.quota or config.quota, config.quota)
        spec.assignment = _with_rules(spec.assignment, asked.rules, config)
        run.entry.command = printable(asked.command, 400)
        if request.bundle is not None:
            run.entry.bundle = os.readlink(f"/proc/self/fd/{request.bundle}")
        # A check has time limits of its own, and the caller says nothing while it runs.
        caller.socket.settimeout(None if spec.assignment.check else _CALLER_PATIENCE)
        return await run.record(
            lambda context: target_of(context, request, caller),
            requester,
            ring_size,
            request.bundle,
        )


def attach(
    runs: RunTable,
    target: Path | int,
    options: AttachOptions,
    rights: Rights | None,
    owner: tuple[int, int],
    origin: str,
) -> tuple[ActiveRun, Coroutine[None, None, None]]:
    """To a cgroup's folder or a pid. Without `rights`, it is for root.

    Returns the run, and the work of recording it, which must be awaited.
    """
    if isinstance(target, Path) and rights and target.stat().st_uid != rights.uid:
        raise UsageError("you can attach only to a cgroup that was delegated to you")
    check_planted(options.nonces)
    config, run = runs.shared.config, runs.admit(options.run_id, owner, origin, options.rules)
    requester = Requester(os.getpid(), rights.uid if rights else 0, owner, rights=rights)

    async def record() -> None:
        async with run:
            spec = _spec(options, config)
            await run.record(lambda c: AttachedCgroup(c, spec, target), requester, config.ring_size)

    return run, record()


async def watch(
    runs: RunTable, tap: Tap, folder: Path, options: AttachOptions, owner: tuple[int, int]
) -> None:
    """Record a watched cgroup, whose first program the probes have just caught in `tap`."""
    async with runs.admit(options.run_id, owner, "watch", options.rules) as run:
        spec, requester = _spec(options, runs.shared.config), Requester(os.getpid(), 0, owner)
        await run.record(lambda context: WatchedCgroup(context, spec, folder), requester, tap)


def _with_rules(assignment: Assignment, own: RunRules, config: Config) -> Assignment:
    fail_on = own.fail_on or config.fail_on
    return with_terms(assignment, rules=own.rules, host_rules=config.host_rules, fail_on=fail_on)


def _spec(options: AttachOptions, config: Config) -> RecordingSpec:
    given = Assignment(
        [],
        "/",
        options.workspace or "",
        nonces=options.nonces,
        client=options.client,
        log=options.log,
    )
    return RecordingSpec(_with_rules(given, options.rules, config), quota=config.quota)
