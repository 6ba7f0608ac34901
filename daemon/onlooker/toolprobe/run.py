"""The one attempt: reserve it, start the service and the client, record, and verify."""

import contextlib
import hashlib
import os
import platform
import re
import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from onlooker import __version__
from onlooker.api import run as recording
from onlooker.api.stdin_pipe import piped
from onlooker.errors import HostError, UsageError
from onlooker.receipts import Signer
from onlooker.recorder.agent_user import Identity, acting_as, invoker, rights_of
from onlooker.recorder.caller.held_command import Command
from onlooker.recorder.kernel import requirements
from onlooker.scripted import ScriptedModel, Step
from onlooker.scripted.network import loopback_only
from onlooker.toolprobe import task
from onlooker.toolprobe.drivers import LaunchOptions
from onlooker.toolprobe.folder import ClientFolder, ProbeAttempt, ProbePlan, binding
from onlooker.toolprobe.result import ProbeResult
from onlooker.toolprobe.scripted_turns import ScriptedTurns
from onlooker.toolprobe.status_service import StatusService
from onlooker.toolprobe.tools import ServerSettings, sdk_version
from onlooker.toolprobe.verify import verify

_VERSION = re.compile(rb"\b\d{1,5}\.\d{1,5}\.\d{1,9}\b")


def run(
    folder: str | os.PathLike[str],
    client: str,
    *,
    model: str | None = None,
    scripted: bool = False,
    behaviour: str | None = None,
    script: Sequence[Step] | None = None,
) -> ProbeResult:
    """Give either the user's `model`, or `scripted`. A `script` replaces the scripted turns.

    What can be known to fail is refused before the attempt is reserved.
    """
    site, owner = ClientFolder(folder, client), invoker()
    with acting_as(owner):
        plan = site.plan()
        site.refuse_second_attempt()
    _check_choice(plan, model, scripted, behaviour)
    behaviour = behaviour or ("gave-up" if scripted and plan.task.failing else "")
    model = model or site.driver.scripted_model
    sdk = sdk_version()
    Command([plan.program], {}, "/", owner).executable()
    requirements.require()

    with contextlib.ExitStack() as held:
        if scripted:
            _isolate(held)
            steps = script or ScriptedTurns(site.driver, plan.task).steps(
                behaviour, plan.native_tools
            )
            url = held.enter_context(ScriptedModel(steps)).url
            environment = held.enter_context(_empty_environment(site, plan, owner))
            with acting_as(owner):
                environment |= site.driver.scripted(url, Path(environment["HOME"]))
        else:
            environment = owner.environment(os.environ) if owner else dict(os.environ)
            environment["PATH"] = _search_path([*os.get_exec_path(environment), plan.node])
        environment["PWD"] = str(site.work)
        version = _version(plan.program, environment, owner)
        status_token = secrets.token_hex(16)
        with acting_as(owner):
            # Appending, because a second run that races this one gets as far as here.
            log = held.enter_context(site.service_log.open("a"))
        service = held.enter_context(StatusService(plan.nonce, status_token, log, plan.task.fault))
        digest = hashlib.sha256(plan.brief.encode()).hexdigest()
        settings = ServerSettings(
            str(site.work), str(site.key), plan.nonce, digest, service.port, plan.task.patience
        )
        tools = settings.command()
        setup = LaunchOptions(
            site.work, tools, model, plan.max_turns, plan.native_tools, environment
        )
        attempt = ProbeAttempt(
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            scripted=scripted,
            behaviour=behaviour,
            model=model,
            port=service.port,
            client_version=version,
            sdk_version=sdk,
            onlooker_version=__version__,
            python_version=platform.python_version(),
        )
        held.enter_context(site.reserved(attempt))
        stdin = held.enter_context(_prompted(site, site.driver.input(plan.prompt)))
        with acting_as(owner):
            arguments, variables = site.driver.launch(setup)
            Signer.from_file(site.key)
            held.callback(site.key.unlink, missing_ok=True)
            stdout, stderr = (
                held.enter_context((site.top / name).open("xb")) for name in ("stdout", "stderr")
            )
        recording.run(
            [plan.program, *arguments],
            out=site.bundle,
            cwd=site.work,
            env=environment | variables,
            client=client,
            nonces={
                "nonce": plan.nonce,
                "brief_token": plan.brief_token,
                "status_token": status_token,
                "attempt": binding(plan, attempt),
            },
            receipt_keys=[site.key.with_suffix(".pub")],
            require_receipts=task.TOOLS,
            tls="off" if scripted else "auto",
            timeout=plan.timeout,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
        )
    return verify(folder, client)


def _check_choice(
    plan: ProbePlan, model: str | None, scripted: bool, behaviour: str | None
) -> None:
    if (model is not None) == scripted:
        raise UsageError("give either --model NAME, to call your own model, or --scripted")
    if model is not None and not re.fullmatch(r"[^\s\0-][^\s\0]{0,499}", model):
        raise UsageError(f"--model must be a model's name, not {model[:80]!r}")
    if behaviour is None:
        return
    if behaviour not in task.BEHAVIOURS:
        raise UsageError(f"--behaviour must be one of {', '.join(task.BEHAVIOURS)}")
    if not (scripted and plan.task.failing):
        raise UsageError("--behaviour needs --scripted, and a folder prepared for an error path")


def _search_path(folders: list[str]) -> str:
    return os.pathsep.join(dict.fromkeys([*folders, "/usr/bin", "/bin"]))


def _isolate(held: contextlib.ExitStack) -> None:
    try:
        held.enter_context(loopback_only())
    except OSError as error:
        advice = ": run it under sudo, and the client still runs as you" * bool(os.geteuid())
        raise HostError(
            f"--scripted cannot give the client a network of its own ({error.strerror}){advice}"
        ) from None


@contextlib.contextmanager
def _empty_environment(
    site: ClientFolder, plan: ProbePlan, owner: Identity | None
) -> Iterator[dict[str, str]]:
    with acting_as(owner):
        scratch = tempfile.TemporaryDirectory("", "scratch-", site.top, ignore_cleanup_errors=True)
        places = {"HOME": f"{scratch.name}/home", "TMPDIR": f"{scratch.name}/tmp"}
        for place in places.values():
            os.mkdir(place)
    try:
        yield places | {"PATH": _search_path([plan.node]), "SHELL": "/bin/bash"}
    finally:
        with acting_as(owner):
            scratch.cleanup()


def _version(program: str, environment: dict[str, str], owner: Identity | None) -> str:
    """Asked apart from the run, since it matters most when the client fails at its start."""
    try:
        said = subprocess.run(
            [program, "--version"],
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            **rights_of(owner),
        ).stdout
    except subprocess.TimeoutExpired:
        said = b""
    except OSError as error:
        raise UsageError(f"cannot run {program}: {error.strerror}") from None
    return found[0].decode() if (found := _VERSION.search(said)) else "unknown"


@contextlib.contextmanager
def _prompted(site: ClientFolder, data: bytes) -> Iterator[BinaryIO]:
    with piped(data) as prompt:
        try:
            yield prompt
        except HostError:  # such as sudo's refusal
            if prompt.read() == data:  # so no client has had the task, and now none can
                site.release()
            raise
