"""Sending each run that has ended to the store, until the store has confirmed it.

The spool's entries say what is still owed, so a new daemon goes on where the last one stopped.
"""

import asyncio
import contextlib
import errno
import os
import random
import subprocess
from collections.abc import Iterable
from pathlib import Path

from onlooker.bundle import seal
from onlooker.bundle.folder_or_pack import Member, members
from onlooker.bundle.host_key import key_folder
from onlooker.errors import OnlookerError
from onlooker.recorder.agent_user import Identity
from onlooker.recorder.channel import Channel, Done, Failure
from onlooker.service import async_channel
from onlooker.service.config import Ship
from onlooker.service.messages import ForkMasker, Upload, start_shipper
from onlooker.service.shared_state import Resources
from onlooker.service.spool import BundleFiles, SpoolEntry
from onlooker.text import printable

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_PASSING = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO)
_LINGER = 60.0
_PATIENCE, _SLOWEST = 300.0, 100_000
"""An upload gets so many seconds, and one more for each so many bytes."""


class NotShipped(Exception):
    """This time."""


class ShipQueue:
    def __init__(self, shared: Resources) -> None:
        self._shared, self._spool, self._metrics = shared, shared.spool, shared.metrics
        self.owed: dict[str, float] = {}
        """When each run ended that is not yet in the store, in the order of the next attempts."""
        self._news = asyncio.Event()
        self._shipper: tuple[Channel, subprocess.Popen[bytes]] | None = None

    def expect(self, entries: Iterable[SpoolEntry]) -> None:
        if self._shared.config.ship:
            self.owed |= {each.id: each.ended for each in entries if each.ended and each.is_owed}
            self._news.set()

    def copy_sealed(self, entry: SpoolEntry, folder: int | None) -> int:
        """While the bundle is still root's, so that its owner cannot change what is shipped.
        Returns the size of the copy. Without room for one, it is made when its turn comes.
        """
        with contextlib.suppress(OSError, OnlookerError):
            if self._shared.config.ship and folder is not None:
                found = members(Path(f"/proc/self/fd/{folder}"))
                return self._spool.keep_outgoing(entry.id, found.values())
        return 0

    async def serve(self) -> None:
        pause = _FIRST_PAUSE
        try:
            while True:
                if not (self._shared.config.ship and self.owed):
                    await self._rest()
                    continue
                name = next(iter(self.owed))
                try:
                    await self._ship(self._shared.config.ship, name)
                except (NotShipped, OSError) as error:
                    self._metrics.ship_failures.inc()
                    told = f"not shipped yet, and kept: {printable(str(error), 600)}"
                    self._shared.log.say("ship-failed", told, run=name)
                    self.owed[name] = self.owed.pop(name)  # so that it does not block the others
                    await asyncio.sleep(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, _LONGEST_PAUSE)
                else:
                    del self.owed[name]
                    pause = _FIRST_PAUSE
        finally:
            await self._end_shipper()

    async def _rest(self) -> None:
        self._news.clear()
        try:
            await asyncio.wait_for(self._news.wait(), _LINGER if self._shipper else None)
        except TimeoutError:
            await self._end_shipper()

    async def _ship(self, ship: Ship, name: str) -> None:
        entry, pack, log = (
            await self._spool.load(name),
            self._spool.outgoing(name),
            self._shared.log,
        )
        if entry is None and self._spool.is_taken(name):
            raise NotShipped("its entry in the spool cannot be read")
        if entry is None or not (entry.ended and entry.is_owed):
            return
        is_late = not pack.exists()
        cause = await asyncio.to_thread(self._copy_late, entry) if is_late else None
        if cause or (not ship.encrypt_to and (cause := await self._mask(name))):
            await self._settle(name, unshippable=cause)
            self._metrics.unshippable.inc()
            log.say("unshippable", cause, entry.owner[0], run=name)
            return
        size = pack.stat().st_size
        try:
            url = await self._upload(Upload(ship, str(pack), name, entry.started), size)
        except NotShipped:
            if is_late:  # or an outage would copy the whole spool
                pack.unlink()
            raise
        await self._settle(name, shipped=url)
        self._metrics.shipped.inc()
        self._metrics.shipped_bytes.inc(size)
        log.say("shipped", f"shipped to {url}", entry.owner[0], run=name, url=url)

    async def _upload(self, upload: Upload, size: int) -> str:
        channel, _ = self._shipper = self._shipper or start_shipper()
        answer, cause = None, "the shipper died"
        try:
            async with asyncio.timeout(_PATIENCE + size / _SLOWEST):
                with contextlib.suppress(ConnectionError):
                    await async_channel.send(channel, upload)
                    answer = await async_channel.receive(channel, Done, Failure)
        except TimeoutError:
            cause = "the store took too long"
        if isinstance(answer, Done):
            return str(answer.result)
        if isinstance(answer, Failure):
            raise NotShipped(answer.text)
        await self._end_shipper()
        raise NotShipped(cause)

    async def _end_shipper(self) -> None:
        if self._shipper:
            (channel, process), self._shipper = self._shipper, None
            channel.close()
            process.kill()
            await asyncio.to_thread(process.wait)

    async def _mask(self, name: str) -> str | None:
        """Returns why it never can be."""
        async with self._shared.retention.editing:
            if (entry := await self._spool.load(name)) and not entry.is_masked:
                entry.is_masked = True
                await self._spool.save(entry)
        paths = str(self._spool.outgoing(name)), str(key_folder())
        fork = asyncio.to_thread(self._shared.forkserver.fork, lambda fd: ForkMasker(fd, *paths))
        with contextlib.closing(await fork) as masker:
            answer = await async_channel.receive(masker, Done, Failure)
        if isinstance(answer, Failure):
            return f"it cannot be masked: {printable(answer.text, 600)}"
        if answer is None:
            raise NotShipped("the process that masks it ended")
        return None

    def _copy_late(self, entry: SpoolEntry) -> str | None:
        """A bundle that its owner has had, read with their rights. Returns why it never can be."""
        with contextlib.ExitStack() as held:
            try:
                folder = self._spool.open_bundle(entry)
                held.callback(os.close, folder)
                files = BundleFiles(folder, held)
                files.take_all(entry, Identity("", *entry.owner, [], ""), seal.FILE_NAME)
            except (OSError, OnlookerError) as error:
                if isinstance(error, OSError) and error.errno in _PASSING:
                    raise
                return f"it cannot be shipped, since its bundle is gone or was changed: {error}"
            found = [
                Member(name, Path(f"/proc/self/fd/{file}"), 0, os.fstat(file).st_size)
                for name, file in files.found.items()
            ]
            if sum(member.size for member in found) > 2 * max(
                self._shared.config.quota, entry.size
            ):
                return "it cannot be shipped, since its bundle has grown far past the quota"
            self._spool.keep_outgoing(entry.id, found)
        return None

    async def _settle(self, name: str, shipped: str = "", unshippable: str = "") -> None:
        async with self._shared.retention.editing:
            if entry := await self._spool.load(name):  # again, since it may be on hold by now
                freed, entry.outgoing_size = entry.outgoing_size, 0
                entry.shipped, entry.unshippable = shipped, unshippable
                try:
                    await self._spool.save(entry)
                finally:  # on a full disk, this makes the room for the next attempt
                    self._spool.outgoing(name).unlink(missing_ok=True)
                self._shared.retention.settled(entry, freed)
