"""From a caller's `Begin` to its target."""

import os
import stat

from onlooker.errors import UsageError
from onlooker.recorder.channel import Channel
from onlooker.recorder.lifecycle import Target
from onlooker.recorder.messages import Begin
from onlooker.recorder.recording import Requester, RunContext
from onlooker.recorder.targets.child import ChildTarget
from onlooker.recorder.targets.child_with_container import ChildWithContainer
from onlooker.recorder.targets.container import ContainerTarget
from onlooker.recorder.targets.harness import HarnessInContainer, HarnessOnHost


def requester_of(request: Begin, caller: Channel) -> Requester:
    pid, uid, gid = caller.peer
    if request.bundle is not None:
        status = os.fstat(request.bundle)
        if uid not in (0, status.st_uid) or not stat.S_ISDIR(status.st_mode):
            raise UsageError("the folder for the bundle must belong to you")
    owner = (uid, gid) if uid else request.owner
    return Requester(pid, uid, owner, through_sudo=uid != owner[0])


def target_of(context: RunContext, request: Begin, caller: Channel) -> Target:
    is_hosted = request.spec.assignment.hosted
    if request.spec.assignment.engine_socket:
        return ChildWithContainer(context, request, caller)
    if request.token:
        return (HarnessInContainer if is_hosted else ContainerTarget)(context, request, caller)
    return (HarnessOnHost if is_hosted else ChildTarget)(context, request, caller)
