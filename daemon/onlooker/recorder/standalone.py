"""A recorder that serves one run and exits. It takes orders from its live judge and its owner."""

import contextlib
import os
import socket
import subprocess
import threading
from functools import partial

from onlooker.errors import UsageError
from onlooker.import_path import helper_command
from onlooker.recorder import lifecycle, peer_credentials
from onlooker.recorder.channel import Channel, Done, Failure, Fd
from onlooker.recorder.kernel import ring
from onlooker.recorder.kernel.probes import Probes, Tap
from onlooker.recorder.messages import Begin, Order, Sealed, SharedFile, order_address
from onlooker.recorder.recording import Recording, RecordingHooks, RunContext
from onlooker.recorder.targets.requested import requester_of, target_of

_PATIENCE = 5.0


def record_one(probes: Probes, caller: Channel, disk_reader: str) -> None:
    """`disk_reader` is the module of the process that looks at a container's files."""
    request = caller.receive(Begin)
    if request is None or request.bundle is None:
        return
    ends = request.judge, request.reader
    judge, reader = (None if end is None else Channel.at(end) for end in ends)

    def share(name: str, descriptor: int) -> None:
        for channel in filter(None, (judge, reader)):
            channel.send(SharedFile(name, Fd(descriptor)))

    def start_disk_reader() -> Channel:
        return Channel.to_child(helper_command(disk_reader), stdout=subprocess.DEVNULL, env={})[0]

    requester = requester_of(request, caller)
    requester = requester._replace(through_sudo=requester.owner[0] != 0)
    tap = Tap(probes, ring.checked_size(request.spec.ring_size))
    hooks = RecordingHooks(share, on_open=partial(_take_orders, probes, judge))
    context = RunContext(probes, tap, request.bundle, requester, hooks, start_disk_reader)
    caller.send(Sealed(lifecycle.record(target_of(context, request, caller))))


def _take_orders(probes: Probes, judge: Channel | None, recording: Recording) -> None:
    """Until the recorder exits."""
    listener = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):  # the last run in this folder may still be leaving
        listener.bind(order_address(os.fstat(recording.bundle)))
        listener.listen()
        threading.Thread(
            target=_obey_owner, args=(listener, probes, recording), daemon=True
        ).start()
    if judge:
        threading.Thread(target=_obey_judge, args=(judge, recording), daemon=True).start()


def _obey_judge(judge: Channel, recording: Recording) -> None:
    while order := judge.receive(Order):
        with contextlib.suppress(UsageError):
            recording.order(order)


def _obey_owner(listener: socket.socket, probes: Probes, recording: Recording) -> None:
    while True:
        with contextlib.closing(Channel(listener.accept()[0])) as caller:
            caller.socket.settimeout(_PATIENCE)
            try:
                peer_credentials.refuse_if_recorded(caller, probes)
                if caller.peer.uid not in (0, recording.owner[0]):
                    raise UsageError("the run is not yours")
                if not (order := caller.receive(Order, limit=4096)):
                    raise UsageError("a run without the daemon takes only orders")
                recording.order(order).result()
                caller.send(Done())
            except Exception as error:
                caller.send(Failure.of(error))
