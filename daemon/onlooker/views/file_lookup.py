"""From a path and a time, as a user gives them, to a file and an event."""

import math
import posixpath
import stat
from collections.abc import Mapping

from onlooker.bundle.event_batches import Batch, Batches
from onlooker.bundle.frames import DiskEntry
from onlooker.bundle.reader import BundleReader
from onlooker.errors import UsageError
from onlooker.observed.entities import END, Node
from onlooker.observed.files.content import Content, Origin
from onlooker.observed.run import Run
from onlooker.text import printable, raw


def last_event_by(bundle: BundleReader, seconds: float) -> int:
    if math.isnan(seconds):
        raise UsageError("a time must be a number of seconds")
    # Listed times are rounded to a microsecond, and an event's own time must include it.
    limit, last = bundle.manifest.started + seconds * 1e9 + 500, 0
    for item in Batches(bundle):
        for event in item.events if isinstance(item, Batch) else ():
            if event.time <= limit:
                last = event.seq
            elif event.time > limit + 1e9:
                return last
    return last


def locate(
    name: bytes, run: Run, disk: Mapping[bytes, DiskEntry], seq: int
) -> tuple[Node, int] | DiskEntry | None:
    """The last file to have had the name by then, and the last event that counts for it."""
    names = run.files.names
    for base in dict.fromkeys((run.workspace, raw(run.manifest.assignment.cwd))):
        asked = posixpath.normpath(posixpath.join(base, name))
        for place in (names.resolve(b"", asked, True), asked, *names.aliases.get(asked, ())):
            present = names.get(place) if seq == END else None
            node = present or names.held(place, seq)
            if node and stat.S_ISDIR(node.mode):
                raise UsageError(f"{printable(name)} is a folder")
            if node and node.target is None:
                return node, END if present else min(seq, _left(place, node, seq))
            entry = disk.get(place) if seq == END else None
            if entry and entry.blob is not None:
                return entry
    return None


def _left(path: bytes, node: Node, seq: int) -> int:
    """When the file was moved away from this name, after which its changes are another's."""
    left = END
    for change in node.changes:
        if change.at.seq <= seq and change.kind in ("rename", "link") and change.path == path:
            left = END
        elif change.at.seq <= seq and change.kind == "rename" and change.source == path:
            left = change.at.seq
    return left


def no_such_file(name: bytes, at: float | None) -> UsageError:
    when = "" if at is None else f" at {at:g} s"
    return UsageError(f"the record has no file {printable(name)}{when}")


def lacking(content: Content) -> str:
    ranges = [f"{start}-{end - 1}" for start, end in content.ranges(Origin.UNKNOWN)]
    parts = [f"bytes {', '.join(ranges[:8])}{', …' * (len(ranges) > 8)}"] if ranges else []
    return " and ".join(parts + ([] if content.size_known else ["the size"]))
