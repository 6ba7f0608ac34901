"""The tree of names, as far as the survey and the record reveal it."""

import re
import stat
from collections.abc import Iterator

from onlooker.observed.entities import END, Node

_MAX_LINKS = 40
THROUGH_DESCRIPTOR = re.compile(rb"(?:/proc/self|/dev)/fd/\d{1,9}(?:/|\Z)")
"""For these names the probes give the descriptor's own path as the base."""


class Namespace:
    def __init__(self) -> None:
        self.root = Node(existed=True, mode=stat.S_IFDIR, children={}, is_root=True)
        self._history: dict[bytes, list[tuple[int, Node]]] = {}
        self._learned: dict[bytes, bytes] = {}
        self.aliases: dict[bytes, set[bytes]] = {}
        """For a name that was opened through links, where it led."""

    def get(self, path: bytes) -> Node | None:
        node: Node | None = self.root
        for name in path.split(b"/"):
            if name and node:
                node = node.children.get(name) if node.children else None
        return node

    def held(self, path: bytes, seq: int = END) -> Node | None:
        """The last file to have had this name by then, even if it is gone."""
        holders = self._history.get(path, ())
        return next((node for since, node in reversed(holders) if since <= seq), None)

    def attach(self, path: bytes, node: Node, seq: int) -> Node | None:
        """Give a node a name. Returns the node that had it before, if that was another."""
        above, _, name = path.rpartition(b"/")
        if not name:
            return None
        folder = self._folder(above)
        assert folder.children is not None
        displaced = folder.children.get(name)
        if displaced:
            displaced.last_path = path
            displaced.names.remove((folder, name))
        folder.children[name] = node
        node.names.append((folder, name))
        node.named = True
        if displaced is node:
            return None
        for inner_path, inner in below(path, node):
            self._history.setdefault(inner_path, []).append((seq, inner))
        return displaced

    def mirror(self, path: bytes, folder: Node) -> None:
        """A bind mount shows a folder in a second place. It is still known by the first."""
        if path != b"/" and self.get(path) is not folder:
            self.attach(path, folder, 0)
            folder.names.insert(0, folder.names.pop())

    def detach(self, path: bytes) -> Node:
        """Take a name away. A node that was not known is made, since it must have been there."""
        above, _, name = path.rpartition(b"/")
        folder = self._folder(above)
        node = folder.children.pop(name, None) if folder.children else None
        if node:
            node.names.remove((folder, name))
        node = node or Node(existed=True, named=True)
        node.last_path = path
        self._learned.pop(path, None)
        return node

    def learn(self, asked: bytes, path: bytes) -> None:
        """An open of `asked` led to `path`, which may reveal a link among its folders."""
        self.aliases.setdefault(asked, set()).add(path)
        (folder, _, name), (true_folder, _, true_name) = (p.rpartition(b"/") for p in (asked, path))
        if name == true_name and not folder.startswith((b"/proc/", b"/dev/")):
            above, _, last = folder.rpartition(b"/")
            link = self.resolve(b"", above, follow=True).rstrip(b"/") + b"/" + last
            if self.get(link) is None and link != true_folder:
                self._learned[link] = true_folder

    def resolve(self, base: bytes, name: bytes, follow: bool) -> bytes:
        """The path that a name leads to. `base` has no links, and for an absolute name it is the
        process's root. `follow` is about the last component.
        """
        if through := THROUGH_DESCRIPTOR.match(name):
            name = name[through.end() :]
        root = base if name.startswith(b"/") else b""
        path, pending, links = base.rstrip(b"/"), _components(name), 0
        while pending:
            part = pending.pop()
            if part == b"..":
                path = path if path == root else path.rpartition(b"/")[0]
                continue
            step = path + b"/" + part
            node = self.get(step) if pending or follow else None
            target = node.target if node else self._learned.get(step) if pending else None
            if target is None or links >= _MAX_LINKS:
                path = step
            else:
                links += 1
                path = root if target.startswith(b"/") else path
                pending += _components(target)
        return path or b"/"

    def _folder(self, path: bytes) -> Node:
        folder = self.root
        for name in path.split(b"/")[1:]:
            assert folder.children is not None
            inner = folder.children.get(name)
            if inner is None or not (stat.S_ISDIR(inner.mode) or inner.mode == 0):
                if inner:
                    inner.last_path = inner.path
                    inner.names.remove((folder, name))
                inner = Node(existed=True, mode=stat.S_IFDIR, names=[(folder, name)], named=True)
                folder.children[name] = inner
            if inner.children is None:
                inner.children = {}
            folder = inner
        return folder


def below(path: bytes, node: Node) -> Iterator[tuple[bytes, Node]]:
    """A node and everything under it, with their paths."""
    pending, visited = [(path, node)], set()
    while pending:
        path, node = pending.pop()
        yield path, node
        if node.children and node not in visited:  # bind mounts can make a loop
            visited.add(node)
            pending += ((path + b"/" + name, child) for name, child in node.children.items())


def is_within(path: bytes, folder: bytes) -> bool:
    return path == folder or path.startswith(folder.rstrip(b"/") + b"/")


def _components(name: bytes) -> list[bytes]:
    return [part for part in reversed(name.split(b"/")) if part not in (b"", b".")]
