"""What can be learned only at the end: the comparison with the disk, and copied bytes."""

import stat
from bisect import bisect_left
from collections.abc import Iterator

from onlooker.evidence.frames import DiskEntry
from onlooker.evidence.layout import FILE_ID, Kind
from onlooker.facts.causes import Cause
from onlooker.facts.content import Content, Origin
from onlooker.facts.files import is_stored
from onlooker.facts.gaps import Gap
from onlooker.facts.ledger import Facts
from onlooker.facts.model import Moment, Node
from onlooker.facts.namespace import below
from onlooker.facts.rebuild import Rebuilder

_CHUNK = 1 << 20


def close(facts: Facts, rebuilder: Rebuilder) -> None:
    evidence = facts.batches.evidence
    ending = evidence.ending
    if not ending or not evidence.seal:
        reason = "the recording was cut short, and the bundle is not sealed"
        facts.gaps.add(Gap(Cause.NOT_SEALED, reason))
    elif ending.stopped_by:
        cause = "its timeout" if ending.stopped_by == "timeout" else f"a {ending.stopped_by}"
        facts.gaps.add(Gap(Cause.CUT_SHORT, f"the run was cut short by {cause}"))
    if ending and (command := facts.processes.command) and command.status is None:
        # Its exit was lost, or it only opened the run.
        command.status = 0 if facts.manifest.assignment.hosted else ending.status
    if ending and ending.surveyed:
        for gap in _compare_with_disk(facts, rebuilder):
            facts.gaps.add(gap)
    elif ending:
        facts.gaps.add(Gap(Cause.NOT_SURVEYED, "the workspace was not compared with the disk"))
    _account_for_routes(facts, rebuilder)


def _compare_with_disk(facts: Facts, rebuilder: Rebuilder) -> Iterator[Gap]:
    disk, names = rebuilder.disk, facts.files.names
    top = facts.workspace.rstrip(b"/")
    known = dict(below(top, names.get(top) or Node(existed=True)))
    explained = {disk[path].inode for path, node in known.items() if node.changes and path in disk}
    changes = facts.files.changes
    for node in {node for change in changes for node in (change.node, change.displaced) if node}:
        explained |= {node.base.inode} if node.base else set()
        explained |= {FILE_ID.unpack(node.id)[2]} if node.id and node.names else set()
    # In the order of their birth, so that neighbours in the record are rebuilt together.
    for path, node in sorted(known.items(), key=lambda item: item[1].seen.seq):
        entry = disk.get(path)
        folder = disk.get(path.rpartition(b"/")[0])
        written = any(change.kind == "write" for change in node.changes)
        if entry is None:
            listed = not folder or folder.names is None or _holds(folder, path)
            if not listed and (node.changes or node.base):
                reason = "a file left the disk with no recorded cause"
                yield Gap(Cause.DISK_DIFFERS, reason, path, matters=bool(node.changes))
        elif written and is_stored(node) and not _agrees(node, entry, rebuilder):
            # Others write to an inherited file too, as when our own messages share it.
            reason = "the file on disk differs from the record"
            yield Gap(Cause.DISK_DIFFERS, reason, path, matters=not node.inherited)
    for path, entry in disk.items():
        node = known.get(path) or Node(existed=True)
        if stat.S_ISDIR(entry.mode) or entry.inode in explained or node.inherited:
            continue
        if not node.changes and not stat.S_ISSOCK(entry.mode):
            reason = "a file was changed by something outside the record"
            yield Gap(Cause.DISK_DIFFERS, reason, path, matters=False)


def _holds(folder: DiskEntry, path: bytes) -> bool:
    names, name = folder.names or [], path.rpartition(b"/")[2]
    index = bisect_left(names, name)
    return names[index : index + 1] == [name]


def _agrees(node: Node, entry: DiskEntry, rebuilder: Rebuilder) -> bool:
    if not stat.S_ISREG(entry.mode):
        return False
    if node.digest and node.hashed == entry.size and entry.sha256 in (None, node.digest.digest()):
        return True
    content = rebuilder.content(node, use_disk=False)
    if content.size_known and content.size != entry.size:
        return False
    if content.is_known:
        return entry.sha256 is None or entry.sha256 == content.sha256()
    return entry.blob is None or _known_parts_agree(content, rebuilder.kept(entry))


def _known_parts_agree(content: Content, disk: Content) -> bool:
    return all(
        content.read(start, min(start + _CHUNK, high))
        == disk.read(start, min(start + _CHUNK, high))
        for low, high, origin in content.spans()
        if origin is not Origin.UNKNOWN
        for start in range(low, high, _CHUNK)
    )


def _account_for_routes(facts: Facts, rebuilder: Rebuilder) -> None:
    """Name each file or peer that got bytes which neither the record nor the disk can supply."""
    copiers = {node: process for _, process, node in facts.copies}
    sources = ((node, facts.files.node_at(copy.source, copy.seq)) for copy, _, node in facts.copies)
    fresh = {node for node, of in sources if not (of and of.is_regular and not of.changes)}
    for nodes in facts.files.nodes.values():
        for node in nodes:
            entry = rebuilder.on_disk(node) if node.routes else None
            if not node.routes or (entry and entry.blob is not None):
                continue
            stored = node.is_regular
            content = rebuilder.content(node) if stored else rebuilder.stream(node, Kind.WRITE)
            if not content.is_known:
                unknown = content.ranges(Origin.UNKNOWN) or [(content.size, content.size)]
                reason = f"bytes that came through {' and '.join(sorted(node.routes))} are unknown"
                span = (unknown[0][0], unknown[-1][1])
                gap = Gap(Cause.COPIED_BYTES, reason, node.path, matters=False, range=span)
                if node in copiers:
                    is_old = node not in fresh
                    facts.gaps.add_bytes(gap, copiers[node], node, "write", facts.now, is_old)
                else:
                    facts.gaps.add(gap)
    for copy, process, node in facts.copies if facts.manifest.assignment.nonces else ():
        copied, at = rebuilder.copied(copy), Moment(copy.seq, copy.time)
        for low, high in copied.ranges(Origin.DERIVED):
            for chunk in copied.chunks(low, high):
                facts.sight(
                    (node, Kind.COPY), chunk, "write", node.path, process, at, node.connection
                )
