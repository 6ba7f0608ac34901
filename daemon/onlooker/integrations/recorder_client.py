"""A harness's side of `onlooker.api.harness_worker`."""

import os
import subprocess
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread

from onlooker.api import harness_worker
from onlooker.api.daemon_messages import VerdictReply
from onlooker.api.harness_worker import OpenRun, RunOpened
from onlooker.import_path import helper_command
from onlooker.recorder.channel import Channel, M, readable
from onlooker.recorder.messages import HarnessContainer, HarnessDone, TurnEnded
from onlooker.verdict import Verification


class RecorderClient:
    def __init__(self) -> None:
        self.address = ""
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: Channel | None = None
        self._threads = anyio.CapacityLimiter(1)  # its own, since it waits for long
        self._is_turn_ending = False

    @property
    def is_recording(self) -> bool:
        """Until it is told to finish, it speaks only if the run has ended."""
        channel = self._channel
        return bool(self.address and channel and not readable([channel.fileno()], 0))

    async def begin(
        self,
        empty_command: list[str],
        options: dict[str, Any],
        container: HarnessContainer | None = None,
    ) -> None:
        self._channel, self._process = Channel.to_child(
            helper_command(harness_worker.__name__),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            # The harness's commands keep its user, even under sudo.
            env={name: value for name, value in os.environ.items() if not name.startswith("SUDO_")},
            start_new_session=True,  # a Ctrl-C is for the harness to handle
        )
        self._channel.send(OpenRun(empty_command, options, container))
        self.address = (await self._answer(RunOpened)).address

    async def end_turn(self) -> None:
        """Returns once a check has all that it needs of the files as the agent left them."""
        assert self._channel
        self._channel.send(TurnEnded())
        self._is_turn_ending = True
        await self._answer(TurnEnded)
        self._is_turn_ending = False

    async def finish(self, log: bytes, was_cut_short: bool = False) -> Verification:
        assert self._channel
        if self._is_turn_ending:  # that wait was cancelled
            await self._answer(TurnEnded)
        done = HarnessDone(log, was_cut_short)
        await anyio.to_thread.run_sync(self._channel.send, done, limiter=self._threads)
        reply = await self._answer(VerdictReply)
        return Verification.from_json(reply.text, Path(reply.bundle))

    async def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None
        if self._process:
            await anyio.to_thread.run_sync(self._process.wait, limiter=self._threads)

    async def _answer(self, kind: type[M]) -> M:
        assert self._channel
        await anyio.wait_readable(self._channel.socket)
        return self._channel.expect(kind)
