"""What a run's options come to on this host: the program, its folder, user and environment."""

import os
from dataclasses import dataclass
from pathlib import Path

from onlooker.api import cage_options
from onlooker.api import task_brief as briefs
from onlooker.api.container_commands import Launch, launch_of
from onlooker.api.run_options import RunOptions
from onlooker.bundle.cage_report import CageLimits
from onlooker.errors import UsageError
from onlooker.recorder import agent_user
from onlooker.recorder.agent_user import Identity
from onlooker.recorder.caller.held_command import Command
from onlooker.text import StrPath


@dataclass(frozen=True)
class ResolvedRun:
    options: RunOptions
    command: Command
    executable: str
    workspace: str
    owner: Identity | None
    """Who gets the bundle, if not we."""
    cage: CageLimits | None
    brief: briefs.Brief | None
    nonces: dict[str, str]
    launch: Launch | None
    """Set if the command only asks an engine for a container."""


def resolve(options: RunOptions) -> ResolvedRun:
    """Raises UsageError for whatever can be found wrong before anything is started."""
    argv = [os.fsdecode(argument) for argument in options.command]
    folder = _folder(options.cwd or _working_folder(), "working folder")
    launch = None if options.in_container else launch_of(argv)
    workspace = _workspace(options, folder, launch)
    agent, cage = agent_user.agent_identity(options.user), _cage(options)
    command = Command(argv, _environment(options, agent, cage), folder, agent, options.streams())
    executable = os.path.join(folder, command.executable())
    nonces, brief = dict(options.nonces or {}), None
    briefs.check_planted(nonces)
    if options.brief is not None:
        brief = briefs.load(Path(options.brief), nonces, not options.no_nonce)
        nonces = brief.nonces
    if (launch or options.in_container) and options.tls == "proxy":
        raise UsageError("--tls proxy does not reach into a container")
    if (launch or options.in_container) and cage:
        raise UsageError("a cage does not reach into a container: give its engine the limits")
    if options.tls == "proxy" and cage and cage.network != "host":
        raise UsageError(f"--tls proxy cannot be reached with --network {cage.network}")
    owner = agent_user.invoker()
    return ResolvedRun(options, command, executable, workspace, owner, cage, brief, nonces, launch)


def _workspace(options: RunOptions, folder: str, launch: Launch | None) -> str:
    if launch and os.path.isabs(options.workspace or ""):  # it may exist only in the container
        return os.path.realpath(options.workspace or "")
    if not options.in_container:
        return _folder(options.workspace or folder, "workspace")
    if not os.path.isabs(options.workspace or ""):
        raise UsageError("--in-container needs --workspace, as an absolute path in the container")
    return os.path.normpath(options.workspace or "")


def _cage(options: RunOptions) -> CageLimits | None:
    limits = CageLimits(
        options.cpus,
        options.memory,
        options.pids,
        "host" if options.network is None else options.network,
        cage_options.named(options.writable, "--writable"),
        cage_options.named(options.read_only, "--read-only"),
        cage_options.named(options.hide, "--hide"),
    )
    return limits if options.network is not None or limits != CageLimits() else None


def _environment(
    options: RunOptions, agent: Identity | None, cage: CageLimits | None
) -> dict[str, str]:
    if options.env is not None:
        environment = dict(options.env)
    else:
        environment = agent.environment(os.environ) if agent else dict(os.environ)
        if cage:
            environment = cage_options.fixed_environment(environment, agent)
    return environment | cage_options.passed(options.variables)


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        raise UsageError("the current folder no longer exists") from None


def _folder(path: StrPath, what: str) -> str:
    if not os.path.isdir(path):
        raise UsageError(f"the {what} {os.fspath(path)} is not a folder")
    return os.path.realpath(path)
