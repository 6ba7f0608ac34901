"""Putting in place all that a run needs: its canaries, brief, TLS proxy, cage and live judge."""

import contextlib
import dataclasses
import math
import os
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from onlooker import clients
from onlooker.api import cage_options, check_options, output_paths
from onlooker.api.agent_paths import agent_paths
from onlooker.api.container_commands import Launch
from onlooker.api.run_environment import ResolvedRun
from onlooker.api.verify import Judge
from onlooker.bundle.check_record import CheckSettings
from onlooker.bundle.manifest import Assignment
from onlooker.errors import UsageError
from onlooker.policy.setup import Prepared, prepared
from onlooker.recorder.agent_user import acting_as
from onlooker.recorder.caller.session import Harness, SessionPlan
from onlooker.recorder.messages import ForDaemon, RecordingSpec, RunRules
from onlooker.redaction.discovery import secrets_of_start
from onlooker.text import command_line, raw, spelled

if TYPE_CHECKING:
    from onlooker.check.task_check import Copies

_MAX_ARGUMENT = 128 << 10


def make_plan(
    run: ResolvedRun,
    judge: Judge,
    bundle: Path | None,
    harness: Harness | None,
    held: contextlib.ExitStack,
) -> SessionPlan:
    """Whatever it sets up lasts until `held` is closed."""
    options, command = run.options, run.command
    acting = partial(acting_as, command.identity)
    policy = held.enter_context(
        prepared(
            judge.assign,
            run.workspace,
            command.environment,
            acting,
            bool(run.launch) or options.in_container,
            options.fail_on,
        )
    )
    spec = RecordingSpec(
        assignment=_assignment(run, judge, policy, is_hosted=harness is not None),
        timeout=options.timeout,
        grace=options.grace,
        ring_size=options.ring_size,
        quota=None if options.quota is None else math.ceil(options.quota),
        opens_tls=options.tls != "off",
        egress=policy.egress,
    )
    plan = SessionPlan(command, spec, run.owner, harness=harness)
    brief_files = _give_brief(plan, run, held)
    if run.launch:
        _follow_container(plan, run, run.launch, held)
    elif options.in_container:
        from onlooker.api.docker_redirect import follow_engine

        follow_engine(plan, _fresh_token(), held)
    elif options.tls == "proxy":
        _start_proxy(plan, held)
    environment = plan.command.environment
    if run.cage:
        needed = [command.cwd, run.executable, *brief_files, *policy.canaries]
        needed += [environment["SSL_CERT_FILE"]] if plan.key_log else []
        cage, limits = cage_options.cage_for(
            run.cage, run.workspace, environment, needed, bundle, run.owner, command.identity
        )
        plan.change_command(cage=cage)
        plan.change_assignment(cage=dataclasses.asdict(limits))
    given = [os.path.abspath(path) for path in (options.workspace, options.cwd) if path]
    paths = agent_paths(environment, run.workspace, brief_files, given)
    spec.keep = [] if run.launch else [*paths.keep, *policy.keep]
    spec.hide, plan.known_paths = paths.hide, paths.known_paths
    folders = [command.cwd, run.workspace]
    installs = clients.installs(began := time.time())
    plan.note_programs = installs.add
    plan.extracts = lambda: [
        *installs.summaries.items(),
        *clients.extracts(environment, folders, began),
    ]
    if settings := check_options.settings_of(options, judge.assign):
        _add_check(plan, settings, run, judge, bundle, held)
    return plan


def add_daemon_options(plan: SessionPlan, run: ResolvedRun, judge: Judge) -> None:
    options, environment = run.options, plan.command.environment
    variables = b"\0".join(os.fsencode("=".join(pair)) for pair in environment.items())
    masked = secrets_of_start(plan.spec.assignment, [variables]).words(plan.spec.assignment.argv)
    fail_on = None if options.fail_on == "high" else options.fail_on
    rules = RunRules(judge.assign.added_to_store(), fail_on)
    plan.for_daemon = ForDaemon(options.run_id, command_line(map(raw, masked)), rules)


def add_live_judge(
    plan: SessionPlan, judge: Judge, bundle: Path, held: contextlib.ExitStack
) -> None:
    """Without the daemon, a run gets one only if a rule can freeze it, kill it or alert."""
    if any(rule.response for rule in judge.rules_for(plan.spec.assignment)):
        from onlooker.api.live_judge import judging

        plan.judge = held.enter_context(judging(judge, bundle))


def _add_check(
    plan: SessionPlan,
    settings: CheckSettings,
    run: ResolvedRun,
    judge: Judge,
    bundle: Path | None,
    held: contextlib.ExitStack,
) -> None:
    copies: Copies
    if plan.harness and (container := plan.harness.container):
        from onlooker.check.container_copies import ContainerCopies

        copies = in_docker = ContainerCopies(container, plan.spec.assignment.workspace, held)
        plan.on_turn_end = in_docker.freeze
    elif plan.token or plan.harness:
        raise UsageError("a check reaches into no container or sandbox but those of Harbor")
    else:
        copies = check_options.caged_copies(settings, run, bundle)
    plan.change_assignment(check=dataclasses.asdict(settings))
    plan.check = check_options.prepared_check(settings, run, judge.assign, copies, held)


def _assignment(run: ResolvedRun, judge: Judge, policy: Prepared, is_hosted: bool) -> Assignment:
    log = run.options.log
    if log is not None and not is_hosted:  # a harness hands its log over, and this only names it
        log = run.launch.inside(log, run.command.cwd) if run.launch else os.path.realpath(log)
    return Assignment(
        argv=list(map(spelled, run.command.argv)),
        cwd=spelled(run.command.cwd),
        workspace=spelled(run.workspace),
        brief_via=run.options.brief_via,
        nonces=run.nonces | policy.nonces,
        client=judge.client,
        log=spelled(log) if log else None,
        receipt_keys=list(judge.receipts.keys),
        receipts_required=list(judge.receipts.required),
        terms=policy.terms,
        hosted=is_hosted,
    )


def _give_brief(plan: SessionPlan, run: ResolvedRun, held: contextlib.ExitStack) -> list[str]:
    """Returns the file of the rendered brief, if there is one."""
    if run.brief is None or run.options.brief is None:
        return []
    text, name, command = run.brief.text, Path(run.options.brief).name, plan.command
    path = held.enter_context(output_paths.brief_file(text, name, command.identity))
    plan.change_command(environment={**command.environment, "ONLOOKER_BRIEF": str(path)})
    plan.change_assignment(brief=text, brief_path=spelled(path))
    if run.options.brief_via == "stdin":
        file = held.enter_context(path.open("rb"))
        plan.change_command(streams=[file.fileno(), *command.streams[1:]])
    elif run.options.brief_via == "arg":
        if len(text.encode()) >= _MAX_ARGUMENT:
            raise UsageError(
                "the brief is over 128 KiB, too long for an argument: use stdin or file"
            )
        plan.change_command(argv=[*command.argv, os.fsdecode(text.encode())])
        plan.change_assignment(argv=list(map(spelled, plan.command.argv)))
    return [str(path)]


def _start_proxy(plan: SessionPlan, held: contextlib.ExitStack) -> None:
    from onlooker.recorder.tls.proxy import running

    environment = dict(plan.command.environment)
    proxy = held.enter_context(running(environment, plan.command.identity))
    plan.change_command(environment=environment | proxy.environment)
    plan.key_log = proxy.key_log


def _follow_container(
    plan: SessionPlan, run: ResolvedRun, launch: Launch, held: contextlib.ExitStack
) -> None:
    """The probes know the container by a variable. Its own view settles an unnamed workspace."""
    command, workspace = plan.command, run.options.workspace
    plan.token = _fresh_token()
    file = output_paths.brief_file(plan.token + "\n", "variables", command.identity)
    launch = dataclasses.replace(launch, argv=command.argv)
    plan.change_command(argv=launch.with_variables(str(held.enter_context(file))))
    plan.change_assignment(
        workspace=spelled(launch.inside(workspace, command.cwd)) if workspace else ""
    )


def _fresh_token() -> str:
    return f"ONLOOKER_TOKEN={os.urandom(16).hex()}"
