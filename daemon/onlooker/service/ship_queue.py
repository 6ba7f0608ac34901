"""Sending each run that has ended to the store, until the store has confirmed it.

The spool's entries say what is still owed, so a new daemon goes on where the last one stopped.
"""

import asyncio
import contextlib
import errno
import json
import os
import random
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from onlooker.bundle import seal
from onlooker.bundle.members import Member, members
from onlooker.errors import OnlookerError
from onlooker.recorder.identity import Identity
from onlooker.service import async_channel
from onlooker.service.config import Ship
from onlooker.service.helper_command import SHIPPER, helper_command
from onlooker.service.spool import BundleFiles, Entry
from onlooker.text import printable

if TYPE_CHECKING:
    from onlooker.service.shared_state import Host

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_PASSING = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO)
_LINGER = 60.0
_PATIENCE, _SLOWEST = 300.0, 100_000
"""An upload gets so many seconds, and one more for each so many bytes."""


class NotShipped(Exception):
    """This time."""


class Shipping:
    def __init__(self) -> None:
        self.owed: dict[str, float] = {}
        """When each run ended that is not yet in the store, in the order of the next attempts."""
        self._news = asyncio.Event()
        self._shipper: asyncio.subprocess.Process | None = None

    def expect(self, entries: Iterable[Entry]) -> None:
        self.owed |= {entry.id: entry.ended for entry in entries if entry.ended and entry.is_owed}
        self._news.set()

    async def serve(self, host: "Host") -> None:
        pause = _FIRST_PAUSE
        try:
            while True:
                if not (host.config.ship and self.owed):
                    await self._rest()
                    continue
                name = next(iter(self.owed))
                try:
                    await self._ship(host, host.config.ship, name)
                except (NotShipped, OSError) as error:
                    host.metrics.ship_failures.inc()
                    told = f"not shipped yet, and kept: {printable(str(error), 600)}"
                    host.journal.say("ship-failed", told, run=name)
                    self.owed[name] = self.owed.pop(name)  # so that it does not block the others
                    await asyncio.sleep(pause * random.uniform(0.5, 1))
                    pause = min(2 * pause, _LONGEST_PAUSE)
                else:
                    del self.owed[name]
                    pause = _FIRST_PAUSE
        finally:
            await self._dismiss()

    async def _rest(self) -> None:
        self._news.clear()
        try:
            await asyncio.wait_for(self._news.wait(), _LINGER if self._shipper else None)
        except TimeoutError:
            await self._dismiss()

    async def _ship(self, host: "Host", ship: Ship, name: str) -> None:
        entry, parcel = await host.spool.load(name), host.spool.parcel(name)
        if entry is None and host.spool.is_taken(name):
            raise NotShipped("its entry in the spool cannot be read")
        if entry is None or not (entry.ended and entry.is_owed):
            return
        is_late = not parcel.exists()
        cause = await asyncio.to_thread(_pack_late, host, entry) if is_late else None
        if cause or (not ship.encrypt_to and (cause := await _mask(host, name))):
            await _settle(host, name, unshippable=cause)
            host.metrics.unshippable.inc()
            host.journal.say("unshippable", cause, entry.owner[0], run=name)
            return
        size = parcel.stat().st_size
        order = {"file": str(parcel), "id": name, "started": entry.started}
        order["encrypt_to"] = ship.encrypt_to
        try:
            url = await self._ask({"to": ship.to, "options": ship.options, **order}, size)
        except NotShipped:
            if is_late:  # or an outage would copy the whole spool
                parcel.unlink()
            raise
        await _settle(host, name, shipped=url)
        host.metrics.shipped.inc()
        host.metrics.shipped_bytes.inc(size)
        host.journal.say("shipped", f"shipped to {url}", entry.owner[0], run=name, url=url)

    async def _ask(self, order: dict[str, object], size: int) -> str:
        pipe = asyncio.subprocess.PIPE
        self._shipper = shipper = self._shipper or await asyncio.create_subprocess_exec(
            *helper_command(SHIPPER), stdin=pipe, stdout=pipe, cwd="/", start_new_session=True
        )
        assert shipper.stdin and shipper.stdout
        try:
            async with asyncio.timeout(_PATIENCE + size / _SLOWEST):
                shipper.stdin.write(json.dumps(order).encode() + b"\n")
                answer = json.loads(await shipper.stdout.readline())
        except (TimeoutError, ValueError) as error:
            await self._dismiss()
            is_slow = isinstance(error, TimeoutError)
            raise NotShipped("the store took too long" if is_slow else "the shipper died") from None
        if "error" in answer:
            raise NotShipped(answer["error"])
        return str(answer["url"])

    async def _dismiss(self) -> None:
        shipper, self._shipper = self._shipper, None
        if shipper:
            with contextlib.suppress(ProcessLookupError):
                shipper.kill()
            await shipper.wait()


async def _mask(host: "Host", name: str) -> str | None:
    """Returns why it never can be."""
    async with host.retention.editing:
        if (entry := await host.spool.load(name)) and not entry.is_masked:
            entry.is_masked = True
            await host.spool.save(entry)
    with contextlib.closing(await host.staff.masker(str(host.spool.parcel(name)))) as masker:
        masker.socket.setblocking(False)
        verb, body = await async_channel.receive(masker, 1 << 20)
    if verb not in ("done", "refused"):
        raise NotShipped("the process that masks it ended")
    return f"it cannot be masked: {printable(body, 600)}" if verb == "refused" else None


def pack_sealed(host: "Host", entry: Entry, folder: int) -> int:
    """While the bundle is still root's, so that its owner cannot change what is shipped.
    Returns the size of the copy. Without room for one, it is made when its turn comes.
    """
    try:
        found = members(Path(f"/proc/self/fd/{folder}"))
        return host.spool.keep_parcel(entry.id, found.values())
    except (OSError, OnlookerError):
        return 0


def _pack_late(host: "Host", entry: Entry) -> str | None:
    """A bundle that its owner has had, read with their rights. Returns why it never can be."""
    with contextlib.ExitStack() as held:
        try:
            folder = host.spool.open_bundle(entry)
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
        if sum(member.size for member in found) > 2 * max(host.config.quota, entry.size):
            return "it cannot be shipped, since its bundle has grown far past the quota"
        host.spool.keep_parcel(entry.id, found)
    return None


async def _settle(host: "Host", name: str, shipped: str = "", unshippable: str = "") -> None:
    async with host.retention.editing:
        if entry := await host.spool.load(name):  # again, since it may be on hold by now
            freed, entry.parcel_size = entry.parcel_size, 0
            entry.shipped, entry.unshippable = shipped, unshippable
            try:
                await host.spool.save(entry)
            finally:  # on a full disk, this makes the room for the next attempt
                host.spool.parcel(name).unlink(missing_ok=True)
            host.retention.settled(entry, freed)
