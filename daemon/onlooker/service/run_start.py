"""The three ways in which a run begins: a caller's command, an attachment, and a watch."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onlooker.api.brief import check_planted
from onlooker.api.output_paths import RUN_ID
from onlooker.bundle.manifest import Assignment
from onlooker.errors import UsageError
from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel, Limits
from onlooker.recorder.kernel import ring
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.probes import ANYONE, Tap
from onlooker.recorder.peer_credentials import Rights
from onlooker.recorder.recording import RecordingHooks, Terms
from onlooker.recorder.targets import child, container, foreign_process, running_processes
from onlooker.rules.stored_rules import with_terms
from onlooker.service.config import Config
from onlooker.service.runs import ActiveRun, admit
from onlooker.service.shared_state import Host
from onlooker.text import printable
from onlooker.verdict import SEVERITIES

_CALLER_PATIENCE = 600.0
_MAX_RULES_SIZE = 4 << 20


@dataclasses.dataclass(frozen=True)
class Task:
    """What is known of a run whose processes others start."""

    id: str | None = None
    workspace: str = ""
    client: str | None = None
    log: str | None = None
    nonces: dict[str, str] = dataclasses.field(default_factory=dict)
    rules: list[list[str]] = dataclasses.field(default_factory=list)
    fail_on: str | None = None

    def over(self, other: "Task") -> "Task":
        """With `other` for whatever this one leaves open, and the rules and nonces of both."""
        chosen = {name: mine or getattr(other, name) for name, mine in vars(self).items()}
        chosen |= {"rules": other.rules + self.rules, "nonces": other.nonces | self.nonces}
        return Task(**chosen)


def hearing_of(rules: list[list[str]], fail_on: str | None) -> dict[str, Any]:
    if fail_on not in (None, *SEVERITIES):
        raise UsageError(f"--fail-on must be one of {', '.join(SEVERITIES)}, not {fail_on!r}")
    if sum(len(name + text) for name, text in rules) > _MAX_RULES_SIZE:
        raise UsageError(f"a run's own rules can have only {_MAX_RULES_SIZE >> 20} MiB")
    return {"rules": rules, "fail_on": fail_on}


async def run_for(host: Host, caller: Channel, request: dict[str, Any]) -> str | None:
    """Record the caller's child, or its container. Returns the head of the sealed chain."""
    peer, config = caller.peer, host.config
    terms = child.terms_of(request, caller, -1, through_sudo=False)
    ring_size = ring.checked_size(request["ring_size"] or config.ring_size)
    if peer.uid and ring_size > max(config.ring_size, ring.DEFAULT_SIZE):
        raise UsageError("only root can ask the daemon for so large a ring")
    quota = min(terms.limits.quota or config.quota, config.quota)
    limits = dataclasses.replace(terms.limits, ring_size=ring_size, quota=quota)
    given = caller.descriptors[0] if request["has_folder"] else None
    place = os.readlink(f"/proc/self/fd/{given}") if given is not None else None
    hearing = hearing_of(request["rules"], request["fail_on"])
    run = admit(host, request["id"], terms.owner, "run", hearing)
    run.entry.bundle = place or run.entry.bundle
    run.entry.command = printable(str(request.get("shown", "")), 400)
    terms = dataclasses.replace(terms, assignment=_with_rules(terms.assignment, hearing, config))
    caller.socket.settimeout(_CALLER_PATIENCE)

    def work(hooks: RecordingHooks) -> str | None:
        folder = None if given is None else caller.descriptors.pop(0)
        with (
            _bundle(host, run, folder, peer.uid) as bundle,
            contextlib.closing(host.taps.take(ring_size)) as tap,
        ):
            settled = dataclasses.replace(terms, bundle=bundle, limits=limits)
            if not request["token"]:
                return child.record_child(host.probes, tap, caller, settled, hooks)
            # Whoever may use the engine is as good as root. Others get only their own processes.
            rights, tap.state.owner = peer_credentials.rights_of(caller), ANYONE
            if peer.uid and config.container_group not in (rights.gid, *rights.groups):
                tap.state.owner, settled = peer.uid, dataclasses.replace(settled, rights=rights)
            with (
                host.vigil.expecting(request["token"], tap),
                contextlib.closing(host.staff.steward()) as steward,
            ):
                return container.record_container(host.probes, tap, caller, settled, hooks, steward)

    return await run.conduct(work)


def attach(
    host: Host, target: Path | int, task: Task, rights: Rights, owner: tuple[int, int], origin: str
) -> tuple[ActiveRun, "asyncio.Task[str]"]:
    """To a cgroup's folder or a pid."""
    uid = rights.uid
    if isinstance(target, Path) and uid and target.stat().st_uid != uid:
        raise UsageError("you can attach only to a cgroup that was delegated to you")
    check_planted(task.nonces)
    run = admit(host, task.id, owner, origin, hearing_of(task.rules, task.fail_on))

    def work(hooks: RecordingHooks) -> str:
        with contextlib.ExitStack() as held:
            if isinstance(target, Path):
                home = Cgroup(target)
            else:
                home = held.enter_context(running_processes.gathered(host.probes, target, uid))
            terms = _terms(host, task, held.enter_context(_bundle(host, run, None, 0)), owner)
            terms = dataclasses.replace(terms, rights=rights if uid else None)
            tap = held.enter_context(contextlib.closing(host.taps.take(host.config.ring_size)))
            steward = held.enter_context(contextlib.closing(host.staff.steward()))
            return running_processes.record_running(
                host.probes, tap, home, uid, terms, hooks, steward
            )

    return run, asyncio.create_task(run.conduct(work))


async def watch_over(
    host: Host, tap: Tap, folder: Path, task: Task, owner: tuple[int, int]
) -> ActiveRun:
    """Record a watched cgroup, whose first program the probes have just caught in `tap`."""
    run = admit(host, task.id, owner, "watch", hearing_of(task.rules, task.fail_on))

    def work(hooks: RecordingHooks) -> None:
        with contextlib.ExitStack() as held:
            visitor = held.enter_context(foreign_process.arrival(tap))
            terms = _terms(host, task, held.enter_context(_bundle(host, run, None, 0)), owner)
            steward = held.enter_context(contextlib.closing(host.staff.steward()))
            visit, home = foreign_process.Visit(visitor, steward), None
            with contextlib.suppress(FileNotFoundError):
                home = Cgroup(folder) if folder.stat().st_ino == tap.state.cgroup else None
            recording = held.enter_context(
                foreign_process.recording_of_arrival(
                    host.probes, tap, home, terms, hooks, visit, visitor
                )
            )
            recording.only_watches = True
            recording.watch(None)
            recording.seal(visit.look_after(recording), None)

    await run.conduct(work)
    return run


def labelled(config: Config, labels: dict[str, str]) -> tuple[Task, list[str]]:
    """What a container's labels ask for, and what is wrong with those that were left out."""
    faults = []
    rules: list[list[str]] = []
    nonces: dict[str, str] = {}
    for name in filter(None, map(str.strip, labels.get("rules", "").split(","))):
        if name not in config.named_rules:
            faults.append(f"onlooker.rules names {name!r}, which is no pack and no named rule file")
        rules += config.named_rules.get(name, [])
    for name, value in labels.items():
        try:
            if name.startswith("nonce."):
                check_planted(nonce := {name.removeprefix("nonce."): value})
                nonces |= nonce
        except UsageError as error:
            faults.append(str(error))
    if labels.get("client") not in (None, *config.clients):
        faults.append(f"onlooker.client names {labels.pop('client')!r}, which is no known client")
    run_id = labels.get("run-id") or labels.get("id")
    if run_id and not RUN_ID.fullmatch(run_id):
        run_id, faults = None, [*faults, f"onlooker.run-id is {run_id!r}, which is no fit id"]
    workspace, client, log = labels.get("workspace", ""), labels.get("client"), labels.get("log")
    return Task(run_id, workspace, client, log, nonces, rules), faults


def _with_rules(assignment: Assignment, hearing: dict[str, Any], config: Config) -> Assignment:
    fail_on = hearing["fail_on"] or config.fail_on
    return with_terms(
        assignment, rules=hearing["rules"], host_rules=config.rule_files, fail_on=fail_on
    )


def _terms(host: Host, task: Task, bundle: int, owner: tuple[int, int]) -> Terms:
    assignment = Assignment(
        [], "/", task.workspace, nonces=task.nonces, client=task.client, log=task.log
    )
    assignment = _with_rules(assignment, hearing_of(task.rules, task.fail_on), host.config)
    limits = Limits(ring_size=host.config.ring_size, quota=host.config.quota)
    return Terms(assignment, limits, bundle, owner, os.getpid(), through_sudo=False)


@contextlib.contextmanager
def _bundle(host: Host, run: ActiveRun, given: int | None, uid: int) -> Iterator[int]:
    folder = host.spool.new_bundle(run.entry.id) if given is None else given
    try:
        with child.claimed(folder, 0 if given is None else uid, run.entry.owner):
            yield folder
    finally:
        os.close(folder)
