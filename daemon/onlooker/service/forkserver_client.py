"""The daemon's side of `forkserver`, which reads the configuration and supplies its helpers."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from onlooker.import_path import helper_command
from onlooker.recorder.channel import Channel, Fd, IpcMessage
from onlooker.service.config import Config
from onlooker.service.messages import Configure, Configured


class ForkServer:
    def __init__(self, file: Path | None, overrides: Mapping[str, str]) -> None:
        given = {k: v if k == "metrics" else os.path.abspath(v) for k, v in overrides.items()}
        self._configure = Configure(os.path.abspath(file) if file else None, given)
        self._channel, self.process = Channel.to_child(
            helper_command("onlooker.service.forkserver"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env={"LC_ALL": "C.UTF-8"},
            cwd="/",
        )
        self._sending = threading.Lock()

    def configure(self) -> Config:
        """Read the files again. If they are broken this raises, and nothing has changed."""
        with self._sending:
            self._channel.send(self._configure)
        return self._channel.expect(Configured).config

    def fork(self, request: Callable[[Fd], IpcMessage]) -> Channel:
        """A channel to a new helper. `request` is given the helper's end of it."""
        ours, theirs = Channel.pair()
        with self._sending, contextlib.closing(theirs):
            self._channel.send(request(Fd(theirs.fileno())))
        return ours

    def close(self) -> None:
        self._channel.close()
        self.process.wait()
