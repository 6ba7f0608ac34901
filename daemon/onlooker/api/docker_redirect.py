"""Sending a run's requests for Docker through `api.docker_proxy`."""

import contextlib
import os
import socket
import stat
import subprocess
from pathlib import Path

from onlooker.api import docker_proxy, output_paths
from onlooker.api.docker_proxy import ServeEngine
from onlooker.errors import HostError, UsageError
from onlooker.import_path import helper_command
from onlooker.recorder.caller.session import SessionPlan
from onlooker.recorder.channel import Channel, Fd

_USUAL = "unix:///var/run/docker.sock"


def follow_engine(plan: SessionPlan, token: str, held: contextlib.ExitStack) -> None:
    environment, user = plan.command.environment, plan.command.identity
    engine = _socket_of(environment.get("DOCKER_HOST") or _USUAL)
    # In a folder that only the agent's user can enter.
    path = held.enter_context(output_paths.brief_file("", "engine", user))
    path.unlink()
    theirs, recorders = socket.socketpair()
    held.enter_context(recorders)
    with theirs, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.fspath(path))
        listener.listen(socket.SOMAXCONN)
        path.chmod(0o600)
        rights = {"user": user.uid, "group": user.gid, "extra_groups": user.groups} if user else {}
        if user:
            os.chown(path, user.uid, user.gid)
        channel, process = Channel.to_child(
            helper_command(docker_proxy.__name__),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
            **rights,
        )
        held.callback(process.wait)
        held.callback(process.kill)
        held.callback(channel.close)
        channel.send(ServeEngine(Fd(listener.fileno()), Fd(theirs.fileno()), engine, token))
    plan.token, plan.engine_proxy = token, Fd(recorders.fileno())
    plan.change_command(environment={**environment, "DOCKER_HOST": f"unix://{path}"})
    plan.change_assignment(engine_socket=os.fspath(path))


def _socket_of(address: str) -> str:
    if not address.startswith("unix://"):
        raise UsageError("--in-container needs an engine on this host, and DOCKER_HOST is remote")
    path = Path(address.removeprefix("unix://"))
    with contextlib.suppress(OSError):
        if stat.S_ISSOCK(path.stat().st_mode):
            return os.fspath(path.absolute())
    raise HostError(f"Docker has no socket at {path}: start it, or name it in DOCKER_HOST")
