"""TLS that a key log opened, as plaintext in the same records, so that a pack needs no key."""

import contextlib
from collections import defaultdict

from onlooker.bundle.batches import Batch, Batches
from onlooker.bundle.events import FileId, Socket, Transfer
from onlooker.bundle.layout import Flag, Kind
from onlooker.bundle.reader import BundleReader
from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.limits import Budget
from onlooker.protocols.tls import in_the_clear, parse_key_log


def opened_tls(bundle: BundleReader) -> dict[int, bytes]:
    """The new bytes of each event that carried such a connection."""
    if not (keys := parse_key_log(bundle.key_log())):
        return {}
    found = {}
    for pieces in _connections(bundle).values():
        link = ConnectionDecoder(Budget(), keys)
        for piece in pieces:
            if link.tls is None or link.tls.records.hello is None:
                list(link.feed(piece.kind == Kind.WRITE, piece.data))
        if link.tls is None or not (hello := link.tls.records.hello):
            continue
        for outward in (True, False):
            own = [piece for piece in pieces if (piece.kind == Kind.WRITE) == outward]
            with contextlib.suppress(KeyError):
                stream, at = b"".join(piece.data for piece in own), 0
                clear = in_the_clear(stream, keys[hello.random, outward == link.asks])
                for piece in own:
                    found[piece.seq], at = clear[at : at + len(piece.data)], at + len(piece.data)
    return found


def _connections(bundle: BundleReader) -> dict[FileId, list[Transfer]]:
    sockets, pieces = set(), defaultdict(list)
    for batch in (item for item in Batches(bundle) if isinstance(item, Batch)):
        for event in batch.events:
            if type(event) is Socket:
                sockets.add(event.file)
            elif type(event) is Transfer and event.file in sockets and not event.flags & Flag.PEEK:
                pieces[event.file].append(event)
    return pieces
