"""A run's judge, from the daemon's side. It can be replaced at any time, and starts over."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from typing import Any

from onlooker.recorder.channel import Channel
from onlooker.service import async_channel
from onlooker.service.shared_state import Host

_MOST_FAILURES = 3
_MAX_VERDICT = 60 << 20


class Hearing:
    def __init__(self, host: Host, terms: dict[str, Any], heed: Callable[[str, Any], None]) -> None:
        """`heed` is given each message of the judge's but the last."""
        self._host, self._terms, self._heed = host, terms, heed
        self._lent: dict[str, int] = {}
        self._judge: Channel | None = None
        self._is_complete = False
        self._failures = 0
        self._sitting: asyncio.Task[None] | None = None
        self._outcome: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()

    def lend(self, name: str, descriptor: int) -> None:
        """It is ours to close from now on."""
        self._lent[name] = descriptor
        self._send("lent", name, descriptor)

    def seat(self) -> None:
        """A fresh judge, with the host's rules as they are now."""
        if self._sitting and self._is_complete:
            return
        if self._sitting:
            self._sitting.cancel()
        self._judge, self._sitting = None, asyncio.create_task(self._sit())

    async def outcome(self) -> dict[str, str]:
        """Once the bundle is complete: the `verdict` and its `text`, or else an `error`."""
        if not self._sitting:
            self.seat()
        self._is_complete = True
        self._send("complete")
        return await self._outcome

    def close(self) -> None:
        if self._sitting:
            self._sitting.cancel()
        self._judge = None
        while self._lent:
            os.close(self._lent.popitem()[1])

    def _send(self, verb: str, name: str | None = None, *descriptors: int) -> None:
        if self._judge:
            with contextlib.suppress(BlockingIOError):  # it will find the bundle incomplete
                self._judge.send(verb, name, descriptors)

    async def _sit(self) -> None:
        cause = ""
        while self._failures < _MOST_FAILURES:
            with contextlib.closing(await self._host.staff.judge(self._terms)) as judge:
                verb, body = await self._listen(judge)
                self._judge = None
            if verb == "verdict":
                self._outcome.set_result(body)
                return
            cause = str(body) if verb == "failed" else "its process ended"
            self._failures += _MOST_FAILURES if verb == "failed" else 1
            self._heed("trouble", cause)
        self._outcome.set_result({"error": cause})

    async def _listen(self, judge: Channel) -> tuple[str, Any]:
        judge.socket.setblocking(False)
        self._judge = judge
        for name, descriptor in self._lent.items():
            self._send("lent", name, descriptor)
        if self._is_complete:
            self._send("complete")
        while True:
            verb, body = await async_channel.receive(judge, _MAX_VERDICT)
            if verb in ("verdict", "failed", "gone", "oversized"):
                return verb, body
            self._heed(verb, body)
            await asyncio.sleep(0)  # a flood of findings must leave room for other runs
