"""TLS that its secrets opened, as plaintext in the same records, so that a pack needs no key."""

from collections import defaultdict

from onlooker.bundle.events import FileId, Transfer
from onlooker.bundle.layout import Flag, Kind
from onlooker.observed.run import Run


def opened_tls(run: Run) -> tuple[dict[int, bytes], set[FileId]]:
    """The new bytes of each event that carried such a connection, and their sockets."""
    openers = {
        (file, Kind.WRITE if outward else Kind.READ): opener
        for file, node in run.files.by_id.items()
        if node.connection
        for outward, opener in run.traffic.openers_of(node.connection).items()
    }
    sockets = {file for file, _ in openers}
    pieces: dict[tuple[FileId, int], list[Transfer]] = defaultdict(list)
    for batch in run.batches_of(sockets):
        for piece in (event for event in batch.events if type(event) is Transfer):
            if (piece.file, piece.kind) in openers and not piece.flags & Flag.PEEK:
                pieces[piece.file, piece.kind].append(piece)
    found = {}
    for way, opener in openers.items():
        clear, at = opener.in_the_clear(b"".join(piece.data for piece in pieces[way])), 0
        for piece in pieces[way]:
            found[piece.seq], at = clear[at : at + len(piece.data)], at + len(piece.data)
    return found, sockets
