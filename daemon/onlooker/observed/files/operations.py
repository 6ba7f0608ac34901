"""Calls that change a file without carrying bytes: rename, unlink, truncate and their kin."""

import re
import stat

from onlooker.bundle.events import NO_FILE, Name
from onlooker.bundle.layout import Flag, Kind
from onlooker.observed.entities import ChangeKind, Edit, Moment, Node, Process
from onlooker.observed.files.table import Files
from onlooker.observed.files.tree import THROUGH_DESCRIPTOR
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap, Gaps

_EXCHANGE = 2
_NO_FOLLOW, _FOLLOW = 0x100, 0x400
_KEEP_SIZE, _PUNCH, _COLLAPSE, _ZERO, _INSERT, _WRITE_ZEROES = 1, 2, 8, 0x10, 0x20, 0x80
_ATTRIBUTES: dict[int, ChangeKind] = {
    Kind.CHMOD: "chmod",
    Kind.CHOWN: "chown",
    Kind.UTIME: "utime",
    Kind.XATTR: "xattr",
}
_MADE: dict[int, tuple[ChangeKind, int]] = {
    Kind.MKDIR: ("mkdir", stat.S_IFDIR),
    Kind.SYMLINK: ("symlink", stat.S_IFLNK),
    Kind.MKNOD: ("mknod", 0),
}
_THROUGH_PROC = re.compile(rb"/proc/[^/]+/(task/\d+/)?(fd|cwd|root)/")


def paths_of(event: Name, files: Files) -> tuple[bytes, bytes]:
    """The one or two paths that the call named. A symbolic link's target is left as given."""
    base, name, second_base, second = event.strings[:4]
    follows = event.kind in (Kind.TRUNCATE, Kind.CHMOD) or (
        event.kind == Kind.LINK and bool(event.options & _FOLLOW)
    )
    follows |= event.kind in _ATTRIBUTES and not event.options & _NO_FOLLOW
    first = files.names.resolve(base, name, follows)
    if event.kind in (Kind.RENAME, Kind.LINK):
        second = files.names.resolve(second_base, second, follow=False)
    return first, second


def apply(event: Name, process: Process, files: Files, gaps: Gaps) -> None:
    if event.result < 0:
        return
    at, names = Moment(event.seq, event.time), files.names
    path, second = paths_of(event, files)
    unsure = event.flags & (Flag.UNREADABLE | Flag.UNCERTAIN)
    if (
        unsure
        or _THROUGH_PROC.match(path)
        or _THROUGH_PROC.match(second * (event.kind != Kind.SYMLINK))
    ):
        reason = f"the file of a {Kind(event.kind).name.lower()} could not be identified"
        when = (event.entered, event.time)
        gaps.add(Gap(Cause.UNKNOWN_FILE, reason, path, interval=when, seq=event.seq))
        return

    if event.kind in (Kind.UNLINK, Kind.RMDIR):
        files.change("delete", path, names.detach(path), process, at)
    elif event.kind == Kind.RENAME:
        _rename(event, path, second, process, files)
    elif event.kind in _MADE:
        kind, mode = _MADE[event.kind]
        node = Node(existed=False, mode=mode, target=second if kind == "symlink" else None)
        names.attach(path, node, event.seq)
        files.change(kind, path, node, process, at).created = True
    elif event.kind == Kind.LINK:
        node = _subject(event, path, files)
        names.attach(second, node, event.seq)
        change = files.change("link", second, node, process, at)
        change.source, change.created = path, True
    elif event.kind in _ATTRIBUTES:
        node = _subject(event, path, files)
        if node.named and not stat.S_ISCHR(node.mode):
            change = files.change(_ATTRIBUTES[event.kind], path, node, process, at)
            change.mode = event.value & 0o7777 if event.kind == Kind.CHMOD else 0
    else:
        _reshape(event, _subject(event, path, files), process, files)


def _subject(event: Name, path: bytes, files: Files) -> Node:
    """The node that the call was about: by identity if a descriptor named it."""
    name = event.strings[1]
    by_descriptor = event.file != NO_FILE and (not name or THROUGH_DESCRIPTOR.fullmatch(name))
    node = files.by_id.get(event.file) if by_descriptor else None
    if node is None and (node := files.names.get(path)) is None:
        node = Node(existed=True)
        files.names.attach(path, node, 0)
    return node


def _rename(event: Name, old: bytes, new: bytes, process: Process, files: Files) -> None:
    names = files.names
    if old == new or (names.get(old) is names.get(new) is not None and not _just_moved(new, files)):
        return  # two links to one file, which the kernel leaves alone
    moves = [(old, new, names.detach(old))]
    if event.options & _EXCHANGE:
        moves.append((new, old, names.detach(new)))
    for source, target, node in moves:
        early = files.displaced_early.pop((target, node), None)
        displaced = names.attach(target, node, event.seq) or early
        change = files.change("rename", target, node, process, Moment(event.seq, event.time))
        change.source, change.displaced = source, displaced
        change.created = displaced is None and len(moves) == 1


def _just_moved(path: bytes, files: Files) -> bool:
    """Whether another process's open showed the new name before the rename was recorded."""
    node = files.names.get(path)
    return bool(node and not node.existed and all(c.kind != "link" for c in node.changes))


def _reshape(event: Name, node: Node, process: Process, files: Files) -> None:
    if node.mode and not files.is_lasting(node):
        return
    when = (event.seq, event.entered, event.time, process)
    start, end = event.value, event.value + event.length
    if event.kind == Kind.TRUNCATE:
        node.mode = node.mode or stat.S_IFREG
        edits = [Edit(*when, "resize", start)]
    elif event.kind == Kind.MMAP:
        edits = [Edit(*when, "forget")]
        node.mappers.append(process)
        node.routes = {"mmap", *(node.routes or ())}
    elif event.options & (_COLLAPSE | _INSERT):
        edits = [Edit(*when, "scramble", start)]
        node.routes = {"fallocate", *(node.routes or ())}
    else:
        edits = [] if event.options & _KEEP_SIZE else [Edit(*when, "extend", end)]
        if event.options & (_PUNCH | _ZERO | _WRITE_ZEROES):
            edits.append(Edit(*when, "zero", start, end))
    for edit in edits:
        files.edit(node, edit)
