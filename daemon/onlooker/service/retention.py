"""Removing old runs from the spool. One that is open, on hold, frozen or still to be shipped
always stays.
"""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Collection

from onlooker.service.config import Config
from onlooker.service.log import EventLog
from onlooker.service.spool import Spool, SpoolEntry

_REST = 100
"""After reading the spool it rests this many times as long, so a large one costs a hundredth."""


class Retention:
    """It looks at the disk only when something can be due."""

    def __init__(self, spool: Spool, log: EventLog) -> None:
        self._spool, self._log = spool, log
        self.size = 0
        """Of the runs that have ended."""
        self.editing = asyncio.Lock()
        """Held while the entry of a run that has ended is changed or removed."""
        self._oldest, self._not_before = -math.inf, 0.0
        self._oldest_shipped = math.inf
        """When the first of the runs ended whose bundles are both here and in the store."""

    def add(self, entry: SpoolEntry) -> None:
        self.size += entry.footprint
        self._oldest = min(self._oldest, entry.ended or math.inf)

    def settled(self, entry: SpoolEntry, freed: int) -> None:
        """It no longer waits to be shipped."""
        self.size -= freed
        self._oldest = min(self._oldest, entry.ended or math.inf)
        self._oldest_shipped = min(self._oldest_shipped, entry.ended or math.inf)

    def reconsider(self) -> None:
        self._oldest = -math.inf

    async def enforce(self, config: Config, open_runs: Collection[str], open_size: int) -> None:
        now, room = time.time(), config.retention.max_size - open_size
        # At least `patience`, so that its harness can get the verdict.
        keep = max(config.ship.keep_local, config.patience) if config.ship else math.inf
        is_due = (
            now - self._oldest >= config.retention.max_age or now - self._oldest_shipped >= keep
        )
        if now < self._not_before or (not is_due and self.size <= room):
            return
        async with self.editing:
            self._oldest = self._oldest_shipped = math.inf
            began, entries = time.monotonic(), await self._spool.entries()
            self._not_before = now + _REST * (time.monotonic() - began)
            ended = [entry for entry in entries if entry.ended and entry.id not in open_runs]
            self.size = sum(entry.footprint for entry in ended)
            queues: dict[int, deque[SpoolEntry]] = {}
            for entry in sorted(ended, key=lambda entry: entry.ended or 0):
                if entry.on_hold or entry.frozen or not entry.ended:
                    continue
                if config.ship and entry.is_owed:
                    continue
                if now - entry.ended >= config.retention.max_age:
                    await self._remove(entry, "its age")
                    continue
                if entry.shipped and not entry.is_masked and self._spool.holds(entry):
                    if now - entry.ended >= keep:
                        await self._vacate(entry)
                    else:
                        self._oldest_shipped = min(self._oldest_shipped, entry.ended)
                self._oldest = min(self._oldest, entry.ended)
                if entry.footprint:
                    queues.setdefault(entry.owner[0], deque()).append(entry)
            await self._make_room(queues, room, now - config.patience)

    async def _make_room(
        self, queues: dict[int, deque[SpoolEntry]], room: int, until: float
    ) -> None:
        """From whoever takes the most, so that one user's flood does not push out another's runs.

        One that ended after `until` stays for now, so that its harness can get the verdict.
        """
        taken = Counter({uid: sum(e.footprint for e in own) for uid, own in queues.items()})
        while self.size > room and taken.total():
            ((uid, _),) = taken.most_common(1)
            entry = queues[uid].popleft()
            if (entry.ended or 0) > until:
                return
            taken[uid] -= entry.footprint
            await self._remove(entry, "the spool's size")

    async def _remove(self, entry: SpoolEntry, cause: str) -> None:
        await self._spool.remove(entry)
        self.size -= entry.footprint
        if entry.outgoing_size or entry.unshippable:
            cause += ", though it was never shipped"
        self._log.say("removed", f"removed for {cause}", entry.owner[0], run=entry.id)

    async def _vacate(self, entry: SpoolEntry) -> None:
        self.size -= entry.size
        await self._spool.vacate(entry)
        told = "the local copy is removed, since the store has it"
        self._log.say("removed", told, entry.owner[0], run=entry.id, url=entry.shipped)
