"""The process that looks at the disk as an agent sees it, for a run that no caller started.

It starts as root, and gives that up before it reads anything.
"""

import os
import sqlite3  # noqa: F401 (for clients' stores, since nothing is imported from the agent's root)
import sys
import time
from collections.abc import Iterator

from onlooker import clients
from onlooker.api.agent_paths import agent_paths
from onlooker.recorder.agent_user import drop_privileges
from onlooker.recorder.caller.disk_survey import Surveyor, send_survey
from onlooker.recorder.channel import Channel
from onlooker.recorder.messages import AgentView, Ended, ReadAs, SurveyBefore, SurveyFrame
from onlooker.text import raw, spelled


def main() -> None:
    serve(Channel.to_parent())


def serve(recorder: Channel) -> None:
    clients.adapters(None)
    if not (agent := recorder.receive(ReadAs)):
        return
    sockets = []
    if agent.network is not None:
        from onlooker.recorder.kernel.socket_list import sockets_in

        sockets = sockets_in(agent.network)
    environment = _become(agent)

    def resolved(path: str) -> str:
        return os.fsdecode(os.path.realpath(os.path.join(raw(agent.cwd), raw(path))))

    workspace, log = resolved(agent.workspace), agent.log and resolved(agent.log)
    paths, folders = agent_paths(environment, workspace), [resolved(agent.cwd), workspace]
    recorder.send(
        AgentView(spelled(workspace), log and spelled(log), paths.keep, paths.hide, sockets)
    )
    if not (order := recorder.receive(SurveyBefore)):
        return
    since = order.began / 1e9 if order.began else time.time()
    surveyor = Surveyor(os.fsencode(workspace), None, paths.hide)
    send_survey(recorder, surveyor.before(paths.known_paths, order.began))

    def last_look() -> Iterator[SurveyFrame]:
        yield from surveyor.after()
        if log:
            yield from surveyor.file("log", os.fsencode(log))
        for path, data in clients.extracts(environment, folders, since):
            yield from surveyor.given("store", path, data)

    if recorder.receive(Ended):
        send_survey(recorder, last_look())


def _become(agent: ReadAs) -> dict[str, str]:
    """Take on its root folder and its user, for good. Returns its environment."""
    sys.path.clear()
    sys.meta_path.clear()
    os.fchdir(agent.root)
    os.chroot(".")
    drop_privileges(*agent.rights)
    pairs = (os.fsdecode(entry).partition("=") for entry in reversed(agent.environment))
    environment = {name: value for name, _, value in pairs}
    os.environ.clear()
    os.environ["HOME"] = environment.setdefault("HOME", "/")
    return environment
