"""Where a run that has its own recorder takes orders: from its live judge, and from its harness."""

import contextlib
import os
import socket
import threading

from onlooker.errors import UsageError
from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel, complaint, desk_of
from onlooker.recorder.kernel.probes import Probes
from onlooker.recorder.recording import ORDERS, Recording

_PATIENCE = 5.0


def open_desk(probes: Probes, recording: Recording, judge: Channel | None) -> None:
    """It stays open until the recorder exits."""
    listener = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):  # the last run in this folder may still be leaving
        listener.bind(desk_of(os.fstat(recording.bundle)))
        listener.listen()
        threading.Thread(target=_receive, args=(listener, probes, recording), daemon=True).start()
    if judge:
        threading.Thread(target=_heed, args=(judge, recording), daemon=True).start()


def _heed(judge: Channel, recording: Recording) -> None:
    while (message := judge.receive()).verb != "gone":
        if message.verb == "order" and message.body[0] in ORDERS:
            with contextlib.suppress(UsageError):
                recording.order(*message.body)


def _receive(listener: socket.socket, probes: Probes, recording: Recording) -> None:
    while True:
        with contextlib.closing(Channel(listener.accept()[0])) as caller:
            caller.socket.settimeout(_PATIENCE)
            try:
                peer_credentials.refuse_if_recorded(caller, probes)
                if caller.peer.uid not in (0, recording.owner[0]):
                    raise UsageError("the run is not yours")
                verb, body = caller.receive(4096)
                if verb not in ORDERS:
                    raise UsageError("a run without the daemon takes only orders")
                recording.order(verb, body.get("value", "")).result()
                caller.send("done")
            except Exception as error:
                caller.send(*complaint(error))
