"""A recorder that serves one run and exits."""

import os
import subprocess
import sys
from functools import partial

from onlooker.recorder import control_socket
from onlooker.recorder.channel import Channel
from onlooker.recorder.kernel.probes import ANYONE, Probes, Tap
from onlooker.recorder.recording import RecordingHooks
from onlooker.recorder.targets import child

_STEWARD = (
    "import sys; sys.path[:] = sys.argv[1:]; from onlooker.recorder.channel import Channel;"
    "from onlooker.api.disk_reader import serve; serve(Channel.at(0))"
)


def record_one(probes: Probes, caller: Channel) -> None:
    verb, request = caller.receive()
    if verb != "begin":
        return
    bundle = caller.descriptors.pop(0)
    judge = Channel.at(caller.descriptors.pop(0)) if request["has_judge"] else None
    terms = child.terms_of(request, caller, bundle, through_sudo=caller.peer.uid != 0)
    tap = Tap(probes, terms.limits.ring_size)
    hooks = RecordingHooks(on_open=partial(control_socket.open_desk, probes, judge=judge))
    if judge:
        hooks.lend = lambda name, descriptor: judge.send("lent", name, [descriptor])
    with child.claimed(bundle, caller.peer.uid, terms.owner):
        if request["token"]:
            from onlooker.recorder.kernel.cgroup_watcher import Vigil
            from onlooker.recorder.targets.container import record_container

            tap.state.owner = ANYONE
            with Vigil(probes).expecting(request["token"], tap):
                head = record_container(probes, tap, caller, terms, hooks, _steward())
        else:
            head = child.record_child(probes, tap, caller, terms, hooks)
    caller.send("sealed", head)


def _steward() -> Channel:
    """A process of its own, since it reads what the agent wrote. It ends when we hang up."""
    ours, theirs = Channel.pair()
    command = [sys.executable, "-I", "-S", "-B", "-c", _STEWARD, *sys.path]
    with open(os.devnull, "wb") as quiet:
        subprocess.Popen(command, stdin=theirs.fileno(), stdout=quiet, env={})
    theirs.close()
    return ours
