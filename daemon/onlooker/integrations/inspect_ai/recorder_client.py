"""Inspect's side of `onlooker.api.harness_worker`."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread
from inspect_ai.util import LimitExceededError

from onlooker.api.harness_worker import keeper_command
from onlooker.bundle.frames import FRAME_SIZE
from onlooker.recorder.channel import Channel, readable
from onlooker.verdict import Verification


def unrecorded() -> LimitExceededError:
    """It ends the sample, which is still scored."""
    message = "Onlooker is not recording, so the task's policy does not hold"
    return LimitExceededError("custom", value=0, limit=0, message=message)


class Keeper:
    def __init__(self) -> None:
        self.door = ""
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: Channel | None = None
        self._threads = anyio.CapacityLimiter(1)  # its own, since it waits for long

    @property
    def is_recording(self) -> bool:
        """Until it is told to finish, it speaks only if the run has ended."""
        channel = self._channel
        return bool(self.door and channel and not readable([channel.fileno()], 0))

    async def begin(self, opener: list[str], options: Mapping[str, Any]) -> None:
        self._channel, theirs = Channel.pair()
        # Inspect's commands keep Inspect's user, even under sudo.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SUDO_")}
        try:
            self._process = subprocess.Popen(
                keeper_command(),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,  # a Ctrl-C is for Inspect to handle
            )
        finally:
            theirs.close()
        self._channel.send("begin", {"opener": opener, "options": options})
        self.door = await self._answer("open")

    async def finish(self, log: bytes) -> Verification:
        await anyio.to_thread.run_sync(self._hand_over, log, limiter=self._threads)
        text, bundle = await self._answer("verdict")
        return Verification.from_json(text, Path(bundle))

    async def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None
        if self._process:
            await anyio.to_thread.run_sync(self._process.wait, limiter=self._threads)

    def _hand_over(self, log: bytes) -> None:
        assert self._channel
        for start in range(0, len(log), FRAME_SIZE):
            self._channel.send("log", log[start : start + FRAME_SIZE])
        self._channel.send("finish")

    async def _answer(self, verb: str) -> Any:
        assert self._channel
        await anyio.wait_readable(self._channel.socket)
        return self._channel.receive().expected(verb)
