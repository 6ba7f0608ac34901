"""TLS that its secrets opened, as plaintext in the same records, so that a pack needs no key."""

from collections import defaultdict

from onlooker.bundle.batches import Batch, Batches
from onlooker.bundle.events import FileId, Socket, Transfer
from onlooker.bundle.layout import Flag, Kind
from onlooker.bundle.reader import BundleReader
from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.limits import Budget
from onlooker.protocols.tls import Keyring


def opened_tls(bundle: BundleReader) -> dict[int, bytes]:
    """The new bytes of each event that carried such a connection."""
    keyring, budget = Keyring(bundle.key_log()), Budget()
    links: dict[FileId, ConnectionDecoder] = {}
    pieces: dict[tuple[FileId, bool], list[Transfer]] = defaultdict(list)
    for event in (e for item in Batches(bundle) if isinstance(item, Batch) for e in item.events):
        if type(event) is Socket and event.file not in links:
            links[event.file] = ConnectionDecoder(budget, keyring)
        elif type(event) is not Transfer or event.flags & Flag.PEEK:
            continue
        elif event.kind == Kind.TLS_SECRET:
            keyring.add(event.data)
        elif (link := links.get(event.file)) and link.may_be_tls:
            pieces[event.file, event.kind == Kind.WRITE].append(event)
            if link.tls is None or len(link.tls.records.first_keys) < 2:
                list(link.feed(event.kind == Kind.WRITE, event.data))
    found = {}
    for (file, outward), own in pieces.items():
        link = links[file]
        if link.tls and (opener := link.tls.records.first_keys.get(outward == link.asks)):
            clear, at = opener.in_the_clear(b"".join(piece.data for piece in own)), 0
            for piece in own:
                found[piece.seq], at = clear[at : at + len(piece.data)], at + len(piece.data)
    return found
