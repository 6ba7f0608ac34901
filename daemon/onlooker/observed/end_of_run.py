"""What can be learned only at the end: how the run ended, and what the disk holds."""

import stat
from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING

from onlooker.bundle.frames import DiskEntry
from onlooker.bundle.layout import FILE_ID, Kind
from onlooker.bundle.phases_and_freezes import marks_of
from onlooker.observed.entities import Node
from onlooker.observed.files.content import Content, Origin
from onlooker.observed.files.table import is_stored
from onlooker.observed.files.tree import below
from onlooker.observed.files.versions import FileVersions
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap

if TYPE_CHECKING:
    from onlooker.observed.run import Run

_CHUNK = 1 << 20


def note_ending(run: "Run") -> None:
    bundle, versions = run.bundle, run.versions
    ending = bundle.ending
    if not ending or not bundle.seal:
        reason = "the recording was cut short, and the bundle is not sealed"
        run.gaps.add(Gap(Cause.NOT_SEALED, reason))
    elif ending.stopped_by:
        cause = "its timeout" if ending.stopped_by == "timeout" else f"a {ending.stopped_by}"
        run.gaps.add(Gap(Cause.CUT_SHORT, f"the run was cut short by {cause}"))
    for mark in marks_of(bundle):
        if mark.kind == "unfollowed":
            run.gaps.add(Gap(Cause.HANDED_OFF, mark.value, interval=(mark.time, mark.time)))
    if ending and (command := run.processes.command) and command.status is None:
        # Its exit was lost, or it only opened the run.
        command.status = 0 if run.manifest.assignment.hosted else ending.status
    if ending and ending.surveyed:
        for gap in _compare_with_disk(run, versions):
            run.gaps.add(gap)
    elif ending:
        run.gaps.add(Gap(Cause.NOT_SURVEYED, "the workspace was not compared with the disk"))
    _account_for_routes(run, versions)


def _compare_with_disk(run: "Run", versions: FileVersions) -> Iterator[Gap]:
    disk, names = versions.disk, run.files.names
    top = run.workspace.rstrip(b"/")
    known = dict(below(top, names.get(top) or Node(existed=True)))
    explained = {disk[path].inode for path, node in known.items() if node.changes and path in disk}
    changes = run.files.changes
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
        elif written and is_stored(node) and not _agrees(node, entry, versions):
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


def _agrees(node: Node, entry: DiskEntry, versions: FileVersions) -> bool:
    if not stat.S_ISREG(entry.mode):
        return False
    if node.digest and node.hashed == entry.size and entry.sha256 in (None, node.digest.digest()):
        return True
    content = versions.content(node, use_disk=False)
    if content.size_known and content.size != entry.size:
        return False
    if content.is_known:
        return entry.sha256 is None or entry.sha256 == content.sha256()
    return entry.blob is None or _known_parts_agree(content, versions.kept(entry))


def _known_parts_agree(content: Content, disk: Content) -> bool:
    return all(
        content.read(start, min(start + _CHUNK, high))
        == disk.read(start, min(start + _CHUNK, high))
        for low, high, origin in content.spans()
        if origin is not Origin.UNKNOWN
        for start in range(low, high, _CHUNK)
    )


def _account_for_routes(run: "Run", versions: FileVersions) -> None:
    """Name each file or peer that got bytes which neither the record nor the disk can supply."""
    copiers = {node: process for _, process, node in run.copies}
    sources = ((node, run.files.node_at(copy.source, copy.seq)) for copy, _, node in run.copies)
    fresh = {node for node, of in sources if not (of and of.is_regular and not of.changes)}
    for nodes in run.files.nodes.values():
        for node in nodes:
            entry = versions.on_disk(node) if node.routes else None
            if not node.routes or (entry and entry.blob is not None):
                continue
            stored = node.is_regular
            content = versions.content(node) if stored else versions.stream(node, Kind.WRITE)
            if not content.is_known:
                unknown = content.ranges(Origin.UNKNOWN) or [(content.size, content.size)]
                reason = f"bytes that came through {' and '.join(sorted(node.routes))} are unknown"
                span = (unknown[0][0], unknown[-1][1])
                gap = Gap(Cause.COPIED_BYTES, reason, node.path, matters=False, range=span)
                if node in copiers:
                    is_old = node not in fresh
                    run.gaps.add_bytes(gap, copiers[node], node, "write", run.now, is_old)
                else:
                    run.gaps.add(gap)
