"""A run's judge, from the daemon's side. It can be replaced at any time, and starts over."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from typing import get_args

from onlooker.api import daemon_messages
from onlooker.api.daemon_messages import BundleComplete, JudgeTrouble, VerdictReply
from onlooker.recorder.channel import Channel, Failure, Fd, IpcMessage
from onlooker.recorder.messages import RunRules, SharedFile
from onlooker.service import async_channel
from onlooker.service.forkserver_client import ForkServer
from onlooker.service.messages import ForkJudge

JudgeReport = (
    daemon_messages.RulesLoaded
    | daemon_messages.FindingReport
    | daemon_messages.JudgeProgress
    | JudgeTrouble
)
_MOST_STARTS = 3


class JudgeSupervisor:
    def __init__(
        self, forkserver: ForkServer, rules: RunRules, on_report: Callable[[JudgeReport], None]
    ) -> None:
        self._forkserver, self._rules, self._on_report = forkserver, rules, on_report
        self._sent: list[IpcMessage] = []
        """All that a judge has been told, for the next one."""
        self._judge: Channel | None = None
        self._starts_left, self._cause = _MOST_STARTS, "its process ended"
        self._task: asyncio.Task[VerdictReply | str] | None = None

    def share(self, name: str, descriptor: int) -> None:
        """It is ours to close from now on."""
        self._send(SharedFile(name, Fd(descriptor)))

    def restart(self) -> None:
        """A fresh judge, with the host's rules as they are now."""
        if BundleComplete() not in self._sent:
            if self._task:
                self._task.cancel()
            self._judge, self._task = None, asyncio.create_task(self._supervise())

    async def outcome(self) -> VerdictReply | str:
        """Once the bundle is complete: the verdict, or why there is none."""
        self._task = self._task or asyncio.create_task(self._supervise())
        self._send(BundleComplete())
        return await self._task

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        self._judge = None
        while self._sent:
            if isinstance(message := self._sent.pop(), SharedFile):
                os.close(message.descriptor)

    def _send(self, *told: IpcMessage) -> None:
        self._sent += told
        with contextlib.suppress(BlockingIOError):  # it will find the bundle incomplete
            for message in told:
                if self._judge:
                    self._judge.send(message)

    async def _supervise(self) -> VerdictReply | str:
        while self._starts_left:
            fork = asyncio.to_thread(self._forkserver.fork, lambda fd: ForkJudge(fd, self._rules))
            with contextlib.closing(await fork) as judge:
                last = await self._listen(judge)
                self._judge = None
            if isinstance(last, VerdictReply):
                return last
            self._starts_left -= 1
            if isinstance(last, Failure):  # the next would fail in the same way
                self._cause, self._starts_left = last.text, 0
            self._on_report(JudgeTrouble(self._cause))
        return self._cause

    async def _listen(self, judge: Channel) -> IpcMessage | None:
        """Returns its last message."""
        judge.socket.setblocking(False)
        self._judge, earlier, self._sent = judge, self._sent, []
        self._send(*earlier)
        while True:
            message = await async_channel.receive(
                judge, VerdictReply, Failure, *get_args(JudgeReport)
            )
            if not isinstance(message, JudgeReport):
                return message
            self._on_report(message)
            await asyncio.sleep(0)  # a flood of findings must leave room for other runs
