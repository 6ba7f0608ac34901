"""The daemon's log: a JSON object a line, on standard output and to those who follow it."""

import asyncio
import contextlib
import json
import os
import queue
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

LogFields = dict[str, Any]
_BACKLOG = 10_000


class EventLog:
    def __init__(self) -> None:
        self.dropped = 0
        self._followers: dict[asyncio.Queue[LogFields], int] = {}
        # A reader of our output that stalls must not stall the runs.
        self._unwritten: queue.Queue[bytes | None] = queue.Queue(_BACKLOG)
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def say(self, event: str, message: str, owner: int = 0, **details: object) -> LogFields:
        """Only root and `owner` can follow it."""
        time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"time": time, "event": event, "message": message, **details}
        try:
            self._unwritten.put_nowait(json.dumps(line).encode() + b"\n")
        except queue.Full:
            self.dropped += 1
        for lines, uid in self._followers.items():
            if uid in (0, owner):
                with contextlib.suppress(asyncio.QueueFull):
                    lines.put_nowait(line)
        return line

    @contextlib.contextmanager
    def followed_by(self, uid: int) -> Iterator["asyncio.Queue[LogFields]"]:
        lines: asyncio.Queue[LogFields] = asyncio.Queue(_BACKLOG)
        self._followers[lines] = uid
        try:
            yield lines
        finally:
            del self._followers[lines]

    def close(self) -> None:
        with contextlib.suppress(queue.Full):
            self._unwritten.put_nowait(None)
            self._writer.join(2)

    def _write(self) -> None:
        while data := self._unwritten.get():
            with contextlib.suppress(OSError):
                while data:
                    data = data[os.write(1, data) :]
