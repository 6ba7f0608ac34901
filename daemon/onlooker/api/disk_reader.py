"""The steward of a run that no caller started: it looks at the disk as the agent would see it.

It starts as root, and gives that up before it reads anything.
`onlooker.recorder.targets.foreign_process` has the messages.
"""

import os
import sqlite3  # noqa: F401 (for clients' stores, since nothing is imported from the agent's root)
import sys
import time

from onlooker import clients
from onlooker.api.agent_paths import agent_paths
from onlooker.recorder.caller.disk_survey import Surveyor
from onlooker.recorder.caller.session import send_frames
from onlooker.recorder.channel import Channel
from onlooker.recorder.identity import renounce
from onlooker.text import lossless, raw


def serve(recorder: Channel) -> None:
    clients.adapters(None)
    verb, visit = recorder.receive()
    if verb != "visit":
        return
    sockets = []
    if visit["list_sockets"]:
        from onlooker.recorder.kernel.socket_list import sockets_in

        sockets = sockets_in(recorder.descriptors[2])
    sys.path.clear()
    sys.meta_path.clear()
    os.fchdir(recorder.descriptors[0])
    os.chroot(".")
    renounce(visit["uid"], visit["gid"], visit["groups"])

    pairs = (os.fsdecode(entry).partition("=") for entry in reversed(visit["environment"]))
    environment = {name: value for name, _, value in pairs}
    os.environ.clear()
    os.environ["HOME"] = environment.setdefault("HOME", "/")
    cwd, workspace, log = (
        given and os.fsdecode(os.path.realpath(os.path.join(raw(visit["cwd"]), raw(given))))
        for given in (visit["cwd"], visit["workspace"], visit["log"])
    )
    paths = agent_paths(environment, workspace)
    spelled = {"workspace": workspace, "log": log}
    spelled = {name: path and lossless(os.fsencode(path)) for name, path in spelled.items()}
    recorder.send("terms", spelled | {"keep": paths.keep, "hide": paths.hide, "sockets": sockets})

    verb, began = recorder.receive()
    if verb != "survey":
        return
    since = began / 1e9 if began else time.time()
    surveyor = Surveyor(os.fsencode(workspace), None, paths.hide)
    send_frames(recorder, surveyor.before(paths.landmarks, began))
    recorder.send("enrol")
    if recorder.receive().verb != "ended":
        return
    send_frames(recorder, surveyor.after())
    if log:
        send_frames(recorder, surveyor.file("log", os.fsencode(log)))
    for path, data in clients.extracts(environment, [cwd, workspace], since):
        send_frames(recorder, surveyor.extract(path, data))
    recorder.send("seal")
