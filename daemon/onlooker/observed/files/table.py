"""Files: which node each identity is, who opened it, and who changed its content."""

import hashlib
import re
import stat
from itertools import accumulate
from operator import add, attrgetter

from onlooker.bundle.events import FileId, Open, Transfer
from onlooker.bundle.frames import DiskEntry
from onlooker.bundle.layout import FILE_ID, Flag, Kind
from onlooker.observed.entities import Change, ChangeKind, Edit, Moment, Node, Opening, Process
from onlooker.observed.files.tree import THROUGH_DESCRIPTOR, Namespace

# Linux's values, spelled out because a bundle can be read on any system.
_ACCESS, _WRITE_ONLY, _TRUNCATE, _PATH_ONLY = 0o3, 0o1, 0o1000, 0o10000000
_TERMINALS_AND_SINKS = re.compile(rb"/dev/(null|zero|full|u?random|tty\w*|console|ptmx|pts/\w+)")
_UNSTORED_FILESYSTEMS = frozenset({0x9FA0, 0x62656572, 0x27E0EB, 0x63677270})  # proc, sys, cgroups
_position, _at, _length, _slack = map(attrgetter, ("position", "at", "length", "slack"))


def is_stored(node: Node) -> bool:
    """Whether what is written to the node is what would be read back."""
    return node.is_regular and node.filesystem not in _UNSTORED_FILESYSTEMS


class Files:
    def __init__(self) -> None:
        self.names = Namespace()
        self.by_id: dict[FileId, Node] = {}
        self.nodes: dict[FileId, list[Node]] = {}
        self.changes: list[Change] = []
        self.changes_at: dict[bytes, list[Change]] = {}
        self.openings: dict[bytes, list[Opening]] = {}
        self.displaced_early: dict[tuple[bytes, Node], Node] = {}
        """What had a name until an open found another file there, as it can during a rename."""
        self._surveyed: dict[tuple[int, int], Node] = {}
        self._writing: dict[tuple[Process, Node], Change] = {}
        self._reading: dict[tuple[Process, int], Opening] = {}

    def seed(self, entry: DiskEntry) -> None:
        if self.names.get(entry.path) is None:
            node = Node(existed=True, mode=entry.mode, base=entry, target=entry.target)
            if node.is_regular:
                node = self._surveyed.setdefault((entry.device, entry.inode), node)
            self.names.attach(entry.path, node, 0)

    def node(self, file: FileId, at: Moment) -> Node:
        """A file whose description was lost gets a nameless node."""
        return self.by_id.get(file) or self._identified(Node(existed=True), file, at)

    def node_at(self, file: FileId, seq: int) -> Node | None:
        return next((node for node in self.nodes.get(file, ()) if seq < node.replaced), None)

    def open(self, event: Open, process: Process) -> None:
        at, (path, asked) = Moment(event.seq, event.time), event.strings[:2]
        if event.fd < 0:
            path = self.names.resolve(path, asked, follow=False)
            self._opened(Opening(path, None, process, at, -1, 0, False, max(-event.result, 0)))
            return
        node = self._find(event, path or b"/", at)
        if event.kind != Kind.OPEN:
            return
        if asked != path and asked.startswith(b"/") and not THROUGH_DESCRIPTOR.match(asked):
            self.names.learn(asked, path)
        if event.open_flags & _PATH_ONLY:
            return
        access = event.open_flags & _ACCESS
        if access:
            self._writing.pop((process, node), None)
        if event.flags & Flag.CREATED:
            self.writing(process, node, at).created = True
        elif event.open_flags & _TRUNCATE and node.is_regular:
            self.edit(node, Edit(event.seq, event.entered, event.time, process, "resize", 0))
        if access != _WRITE_ONLY:
            kept = bool(event.flags & Flag.KEPT)
            opening = Opening(path or b"/", node, process, at, event.fd, event.size, kept)
            self._opened(opening)
            self._reading[process, event.fd] = opening

    def _find(self, event: Open, path: bytes, at: Moment) -> Node:
        created = bool(event.flags & Flag.CREATED)
        in_folder = not event.flags & (Flag.DETACHED | Flag.DELETED)
        node = self.by_id.get(event.file)
        if node and created and node.seen.time >= event.entered:
            node.existed, node.first_size = False, 0  # another opener's record came first
        elif node is None or created or stat.S_IFMT(node.mode) != stat.S_IFMT(event.mode):
            node = self.names.get(path) if in_folder and not created else None
            if node is None and not created:  # a hard link or a bind mount may have led to it
                device, _, inode = FILE_ID.unpack(event.file)
                node = self._surveyed.get((device, inode))
                node = node if node and node.names else None
            if node is None or node.id or node.target is not None:
                fresh = created or (event.kind == Kind.OPEN and not in_folder and not event.size)
                node = Node(existed=not fresh, last_path=path)
            if stat.S_ISFIFO(event.mode) and not in_folder:
                node.last_path = b"pipe"
            self._identified(node, event.file, at)
            node.mode, node.filesystem = event.mode, event.filesystem
            # A truncation, by this open or by name before it, hides the size that it had.
            if not (event.open_flags & _TRUNCATE or node.edits) or not node.existed:
                node.first_size = event.size if node.existed else 0
            if node.first_size == 0 and not node.edits:
                node.digest = hashlib.sha256()
        elif event.kind != Kind.OPEN:
            return node
        if in_folder and (node.names or node.is_root) and stat.S_ISDIR(node.mode):
            self.names.mirror(path, node)
        elif in_folder and (displaced := self.names.attach(path, node, event.seq * created)):
            self.displaced_early[path, node] = displaced
        return node

    def _identified(self, node: Node, file: FileId, at: Moment) -> Node:
        if earlier := self.by_id.get(file):
            earlier.replaced = at.seq
        node.id, node.seen = file, at
        self.by_id[file] = node
        self.nodes.setdefault(file, []).append(node)
        return node

    def _opened(self, opening: Opening) -> None:
        (others := self.openings.setdefault(opening.path, [])).append(opening)
        opening.path = others[0].path  # one copy for all

    def read(self, process: Process, node: Node, pieces: list[Transfer]) -> None:
        opening = self._reading.get((process, pieces[-1].fd))
        if opening and opening.node is node:
            opening.last = pieces[-1].seq

    def wrote(self, process: Process, node: Node, pieces: list[Transfer], data: bytes) -> None:
        lengths = list(map(_length, pieces))
        size = sum(lengths)
        if not size or not self.is_lasting(node):
            return
        change = self.writing(process, node, Moment(pieces[0].seq, pieces[0].time))
        change.last, change.size = pieces[-1].seq, change.size + size
        if node.digest is None:
            return
        starts = list(map(add, map(_position, pieces), map(_at, pieces)))
        in_order = starts == list(accumulate(lengths[:-1], initial=node.hashed))
        if in_order and len(data) == size and not any(map(_slack, pieces)):
            node.digest.update(data)
            node.hashed += size
        else:
            node.digest = None

    @staticmethod
    def is_lasting(node: Node) -> bool:
        """Whether writing to it changes anything, as writing to a pipe or a terminal does not."""
        if stat.S_ISCHR(node.mode):
            return not _TERMINALS_AND_SINKS.fullmatch(node.path)
        if stat.S_ISFIFO(node.mode):
            return node.named
        return node.is_regular or stat.S_ISBLK(node.mode)

    def edit(self, node: Node, edit: Edit) -> None:
        self.writing(edit.author, node, Moment(edit.seq, edit.time))
        node.edits.append(edit)
        if edit.action == "resize" and edit.start == 0:
            node.digest, node.hashed = None if node.mappers else hashlib.sha256(), 0
        elif edit.action != "resize" or edit.start != node.hashed:
            node.digest = None

    def writing(self, process: Process, node: Node, at: Moment) -> Change:
        """The version of the node that the process is now making."""
        change = self._writing.get((process, node))
        if change is None:
            change = self._writing[process, node] = self.change(
                "write", node.path, node, process, at
            )
        change.last = at.seq
        return change

    def change(
        self, kind: ChangeKind, path: bytes, node: Node, process: Process, at: Moment
    ) -> Change:
        change = Change(kind, path, node, process, at, at.seq)
        self.changes.append(change)
        self.changes_at.setdefault(path, []).append(change)
        node.changes.append(change)
        if kind in ("rename", "link"):
            self._writing.pop((process, node), None)
        return change
