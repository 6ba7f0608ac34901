"""Record a command, then judge it."""

import contextlib
import dataclasses
import math
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, get_args

from onlooker.bundle.cage_report import CageLimits, Network
from onlooker.bundle.manifest import Assignment, BriefVia
from onlooker.errors import BundleError, HostError, UsageError
from onlooker.import_path import own_imports
from onlooker.progress import Progress, silent
from onlooker.text import StrPath, command_line, raw, spelled

if TYPE_CHECKING:
    from onlooker.recorder.identity import Identity
    from onlooker.verdict import Verification

Stream = int | IO[Any] | None

_MAX_ARGUMENT = 128 << 10


@own_imports()
def run(
    command: Sequence[StrPath],
    *,
    out: StrPath | None = None,
    workspace: StrPath | None = None,
    brief: StrPath | None = None,
    brief_via: BriefVia = "stdin",
    no_nonce: bool = False,
    nonces: Mapping[str, str] | None = None,
    client: str | None = None,
    log: StrPath | None = None,
    rules: Iterable[StrPath] = (),
    policy: StrPath | None = None,
    fail_on: str = "high",
    receipt_keys: Iterable[StrPath] = (),
    require_receipts: Iterable[str] = (),
    tls: str = "openssl",
    tls_libraries: Iterable[StrPath] = (),
    user: str | None = None,
    socket: StrPath | None = None,
    run_id: str | None = None,
    timeout: float | None = None,
    grace: float = 2.0,
    ring_size: int | None = None,
    quota: int | None = None,
    cpus: float | None = None,
    memory: int | None = None,
    pids: int | None = None,
    network: Network | None = None,
    writable: Iterable[StrPath] = (),
    read_only: Iterable[StrPath] = (),
    hide: Iterable[StrPath] = (),
    variables: Iterable[str] = (),
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    reveal: bool = False,
    progress: Progress = silent,
) -> "Verification":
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
    from onlooker.api import brief as briefs
    from onlooker.api import cage_options, output_paths
    from onlooker.api.control import Daemon
    from onlooker.api.launchers import Opener, launch_of
    from onlooker.recorder import identity
    from onlooker.recorder.caller.held_command import Command
    from onlooker.recorder.channel import Limits
    from onlooker.recorder.kernel import requirements, ring
    from onlooker.recorder.process import Recorder
    from onlooker.recorder.tls import openssl

    argv = _arguments(command)
    harness = command.harness if isinstance(command, Opener) else None
    limits = Limits(timeout, grace, ring.checked_size(ring_size), quota)
    _check_options(brief_via, tls, timeout, grace, quota)
    folder = _folder(cwd or _working_folder(), "working folder")
    top = _folder(workspace or folder, "workspace")
    owner, agent = identity.invoker(), identity.agent_identity(user)
    environment = dict(os.environ if env is None else env)
    if agent and env is None:
        environment = agent.environment(environment)
    paths = map(
        cage_options.named, (writable, read_only, hide), ("--writable", "--read-only", "--hide")
    )
    asked = CageLimits(cpus, memory, pids, "host" if network is None else network, *paths)
    is_caged = network is not None or asked != CageLimits()
    if is_caged and env is None:
        environment = cage_options.fixed_environment(environment, agent)
    environment |= cage_options.passed(variables)
    executable = Command(argv, environment, folder, agent).executable()
    planted = dict(nonces or {})
    briefs.check_planted(planted)
    task = briefs.load(Path(brief), planted, not no_nonce) if brief is not None else None
    launch = launch_of(argv)
    if launch and tls == "proxy":
        raise UsageError("--tls proxy does not reach into a container")
    if launch and is_caged:
        raise UsageError("a cage does not reach into a container: give its engine the limits")
    if tls == "proxy" and asked.network != "host":
        raise UsageError(f"--tls proxy cannot be reached with --network {network}")
    daemon = Daemon.for_recording(socket)
    bundle = Path(out).absolute() if out is not None else None
    if daemon is None:
        bundle = bundle or output_paths.default_bundle(owner, run_id)
        requirements.require()

    with contextlib.ExitStack() as held:
        descriptor = (
            held.enter_context(output_paths.bundle_folder(bundle, owner)) if bundle else None
        )
        joins = bool(launch or harness)
        recorder = held.enter_context(contextlib.closing(daemon or Recorder(joins)))
        # Loaded while the probes load, and before the agent could change a rule or a module.
        from onlooker import clients
        from onlooker.api.agent_paths import surroundings
        from onlooker.api.verify import Judge, listed
        from onlooker.bundle.reader import BundleReader
        from onlooker.policy.setup import prepared
        from onlooker.recorder.caller.session import Plan, record
        from onlooker.redaction.discovery import secrets_of_start
        from onlooker.redaction.masked_verdict import masked_verdict

        rules = listed(rules)
        judge = Judge(rules, fail_on, client, receipt_keys, require_receipts, policy)
        acting = partial(identity.acting_as, agent)
        judge.is_first_hand = True
        ready = held.enter_context(
            prepared(judge.assign, top, environment, acting, bool(launch), fail_on)
        )
        streams = [descriptor_of(stream) for stream in (stdin, stdout, stderr)]
        brief_path = None
        if task and brief is not None:
            brief_path = held.enter_context(
                output_paths.brief_file(task.text, Path(brief).name, agent)
            )
            environment["ONLOOKER_BRIEF"] = str(brief_path)
            if brief_via == "stdin":
                streams[0] = held.enter_context(brief_path.open("rb")).fileno()
            elif brief_via == "arg":
                argv.append(_as_argument(task.text))
        libraries: list[int] = []
        if tls != "off" and not launch:
            program, named = os.path.join(folder, executable), listed(tls_libraries)
            search_path = environment.get("PATH", os.defpath)
            libraries = held.enter_context(openssl.opened(program, search_path, named))
        key_log = _start_proxy(held, environment, agent) if tls == "proxy" else None
        seen_top, named_log = top, None if log is None else os.path.realpath(log)
        token, started = None, argv
        if launch:  # the container's own view settles the rest
            seen_top = launch.inside(workspace, folder) if workspace else ""
            named_log = None if log is None else launch.inside(log, folder)
            token = f"ONLOOKER_TOKEN={os.urandom(16).hex()}"
            settings = held.enter_context(output_paths.brief_file(token + "\n", "variables", agent))
            started = launch.with_variables(str(settings))
        if harness:
            named_log = str(log)  # only its name, since the harness hands it over
        cage = None
        if is_caged:
            needed = [folder, os.path.join(folder, executable), str(brief_path or "")]
            needed += [environment["SSL_CERT_FILE"]] if key_log else []
            needed += ready.canaries
            cage, asked = cage_options.cage_for(
                asked, top, environment, needed, bundle, owner, agent
            )
        assignment = Assignment(
            argv=[spelled(argument) for argument in argv],
            cwd=spelled(folder),
            workspace=spelled(seen_top),
            brief=task.text if task else None,
            brief_path=spelled(brief_path) if brief_path else None,
            brief_via=brief_via,
            nonces=(task.nonces if task else planted) | ready.nonces,
            client=judge.client,
            log=spelled(named_log) if named_log else None,
            receipt_keys=list(judge.receipts.keys),
            receipts_required=list(judge.receipts.required),
            terms=ready.terms,
            cage=dataclasses.asdict(asked) if cage else None,
            hosted=harness is not None,
        )
        given = [os.path.abspath(path) for path in (workspace, cwd) if path]
        around = surroundings(environment, top, [str(brief_path)] * bool(brief_path), given)
        live = None
        hearing: dict[str, object] = {}
        if daemon:
            variables_given = b"\0".join(os.fsencode("=".join(v)) for v in environment.items())
            shown = secrets_of_start(assignment, [variables_given]).words(assignment.argv)
            hearing = {"id": run_id, "ring_size": ring_size, "shown": command_line(map(raw, shown))}
            hearing["rules"] = judge.assign.added_to_store()
            hearing["fail_on"] = None if fail_on == "high" else fail_on
        if bundle and not daemon and any(rule.response for rule in judge.rules_for(assignment)):
            from onlooker.api.live_judge import judging

            live = held.enter_context(judging(judge, bundle))
        plan = Plan(
            command=Command(started, environment, folder, agent, streams, cage),
            assignment=assignment,
            limits=limits,
            bundle=descriptor,
            owner=owner,
            keep=[] if launch else [*around.keep, *ready.keep],
            fence=ready.egress,
            hide=around.hide,
            landmarks=around.landmarks,
            libraries=libraries,
            key_log=key_log,
            extracts=partial(clients.extracts, environment, [folder, top], time.time()),
            judge=live,
            token=token,
            hearing=hearing,
            harness=harness,
        )
        head, known_as = record(recorder.connect, plan)
        # The agent may have moved the folder, or put another in its place.
        bundle = Path(os.readlink(f"/proc/self/fd/{descriptor}") if bundle else known_as["bundle"])
        if isinstance(recorder, Recorder):
            recorder.has_sealed = head is not None

    if daemon:
        with contextlib.suppress(HostError):  # if it is gone, the bundle can still be judged here
            told = dataclasses.replace(daemon.wait(known_as["id"]), bundle=bundle)
            if not reveal:
                return told
        output_paths.await_hand_over(bundle)
        judge.fail_on = None  # the bundle has it, or else the daemon's
    reader = BundleReader(bundle, progress)
    if head and not (reader.seal and reader.seal.head == head):
        raise BundleError(f"the evidence was altered: {bundle} is not what the recorder sealed")
    result, observed, *_ = judge.examine(reader, None, progress)
    masked = masked_verdict(result, observed, progress)
    with identity.acting_as(owner):
        masked.save()
    return result if reveal else masked


def _start_proxy(
    held: contextlib.ExitStack, environment: dict[str, str], agent: "Identity | None"
) -> bytes:
    """Point the environment at it, and return the path of its key log."""
    from onlooker.recorder.tls.proxy import running

    proxy = held.enter_context(running(environment, agent))
    environment.update(proxy.environment)
    return proxy.key_log


def _arguments(command: Sequence[StrPath]) -> list[str]:
    if isinstance(command, str | bytes):
        raise UsageError("give the command as a list of arguments, not as one string")
    if not command:
        raise UsageError("give the command to record, as in: onlooker run -- claude -p")
    return [os.fsdecode(argument) for argument in command]


def _check_options(
    via: str, tls: str, timeout: float | None, grace: float, quota: int | None
) -> None:
    if via not in get_args(BriefVia):
        raise UsageError(f"--brief-via must be stdin, file or arg, not {via!r}")
    if tls not in ("openssl", "proxy", "off"):
        raise UsageError(f"--tls must be openssl, proxy or off, not {tls!r}")
    if timeout is not None and not 0 < timeout < math.inf:
        raise UsageError("--timeout must be more than zero seconds")
    if not 0 <= grace < math.inf:
        raise UsageError("--grace must be zero or more seconds")
    if quota is not None and not 0 < quota < 1 << 63:
        raise UsageError("--quota must be more than zero bytes")


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        raise UsageError("the current folder no longer exists") from None


def _folder(path: StrPath, what: str) -> str:
    if not os.path.isdir(path):
        raise UsageError(f"the {what} {os.fspath(path)} is not a folder")
    return os.path.realpath(path)


def descriptor_of(stream: Stream) -> int | None:
    if isinstance(stream, int) and stream < 0:
        raise UsageError("a stream must be an open file or a descriptor")
    return stream if stream is None or isinstance(stream, int) else stream.fileno()


def _as_argument(text: str) -> str:
    if len(text.encode()) >= _MAX_ARGUMENT:
        raise UsageError("the brief is over 128 KiB, too long for an argument: use stdin or file")
    return os.fsdecode(text.encode())
