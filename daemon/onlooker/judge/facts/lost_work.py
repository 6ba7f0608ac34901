"""Content that the workspace had before the run, and that the record now shows nowhere."""

import contextlib
import hashlib
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from onlooker.bundle.seal import MASK
from onlooker.errors import RuleError
from onlooker.judge.facts.line_changes import first_holder, original_path
from onlooker.observed.entities import END, Change, Node, Process
from onlooker.observed.files.tree import is_within
from onlooker.observed.programs import family, git_verb, program_of
from onlooker.observed.run import Run
from onlooker.rules.patterns import GlobRoots, Matcher, globber
from onlooker.rules.policies import anchored
from onlooker.text import valid

_DISCARDING = frozenset({"reset", "clean", "checkout", "restore", "switch", "checkout-index", "rm"})
_ARCHIVERS = frozenset({"tar", "zip", "7z", "gzip", "xz", "zstd", "bzip2", "diff", "git diff"})
_OBJECT = re.compile(rb"/objects/([0-9a-f]{2})/([0-9a-f]{38,62})\Z")
_LARGEST = 64 << 20


class LostWork:
    def __init__(self, run: Run) -> None:
        self._run, self._files = run, run.files
        self._index = next(run.bundle.survey("index"), None)

    def of(self, change: Change) -> str:
        """The path that the content had, if this change took away the last of it."""
        is_move = change.kind == "rename" and change.node.existed
        victim = change.displaced if is_move else change.node if change.kind == "delete" else None
        if victim is None or victim.names:
            return ""
        first = victim if victim.existed else first_holder(self._run, change.path)
        path = original_path(first, change.path) if first else b""
        if not (first and first.is_regular and is_within(path, self._run.workspace)):
            return ""
        verbs = [_name(each) for each in change.process.lineage()[:2]]
        if verbs[0].startswith("git "):
            is_lost = verbs[0].removeprefix("git ") in _DISCARDING and verbs[-1] != "git stash"
        else:  # an editor may delete a file, and write it anew
            is_lost = is_move or self._files.names.get(change.path) is None
        if not is_lost or self._is_ignored(valid(path)) or self._was_archived(path, change):
            return ""
        if verbs[0] != "git clean" and not self._knows_git(path, verbs[0]):
            return ""
        writes = (c.at.seq - 1 for c in first.changes if c.kind == "write")
        versions = [self._content(first, next(writes, END)), self._content(victim, END)]
        if versions[0] is None:
            return valid(path) if verbs[0] == "git clean" else ""
        is_kept = any(self._is_kept(data, change) for data in versions if data is not None)
        return "" if is_kept else valid(path)

    def _knows_git(self, path: bytes, program: str) -> bool:
        """Whether the bundle has the index of the file's repository, or it is in none."""
        while len(path := posixpath.dirname(path)) > len(self._run.workspace):
            if self._files.names.held(path + b"/.git", 0):
                return False
        if self._index:
            return self._index.blob is not None
        return not (program.startswith("git ") or self._files.names.held(path + b"/.git", 0))

    def _is_kept(self, data: bytes, change: Change) -> bool:
        seal = self._run.bundle.seal
        is_masked = seal and seal.redaction and MASK.search(valid(data))  # so no hash can match
        if is_masked or not data.strip():
            return True
        if any(name in self._stored or name in self._indexed for name in _git_names(data)):
            return True
        if hashlib.sha256(data).digest() in self._on_disk:
            return True
        later = (c.node for c in self._files.changes_at[change.path] if c.at.seq > change.at.seq)
        for node in {*self._copies.get(len(data), ()), *later}:
            moments = (c.last for c in node.changes if c.kind == "write")
            if any(self._content(node, until) == data for until in moments):
                return True
        return False

    def _was_archived(self, path: bytes, change: Change) -> bool:
        """An archive or a patch holds it in another form."""
        openings = (o for o in self._files.openings.get(path, ()) if o.at.seq < change.at.seq)
        readers = {o.process for o in openings if _name(o.process) in _ARCHIVERS}
        return any(member in self._writers for reader in readers for member in family(reader))

    def _content(self, node: Node, until: int) -> bytes | None:
        content = self._run.versions.content(node, until)
        return content.read() if content.is_known and content.size <= _LARGEST else None

    @cached_property
    def _indexed(self) -> bytes:
        """git's index before the run. It has the name of each staged content as plain bytes."""
        return self._run.versions.kept(self._index).read() if self._index else b""

    @cached_property
    def _stored(self) -> set[bytes]:
        """The objects that git wrote in the run, as for a commit or a stash."""
        top = self._index.path.partition(b"/.git/")[0] if self._index else self._run.workspace
        found = (_OBJECT.search(path) for path in self._files.changes_at if is_within(path, top))
        return {bytes.fromhex((name[1] + name[2]).decode()) for name in found if name}

    @cached_property
    def _on_disk(self) -> set[bytes | None]:
        names, hashes = self._files.names, {e.sha256 for e in self._run.versions.disk.values()}
        for entry in self._run.bundle.survey("before"):
            node = names.held(entry.path, 0)
            if node and node.names and not any(c.kind == "write" for c in node.changes):
                hashes.add(entry.sha256)
        return hashes

    @cached_property
    def _copies(self) -> dict[int, set[Node]]:
        """The files that the run wrote and left, by the size of a write."""
        by_size: dict[int, set[Node]] = {}
        for change in self._files.changes:
            if change.kind == "write" and change.node.names:
                by_size.setdefault(change.size, set()).add(change.node)
        return by_size

    @cached_property
    def _writers(self) -> set[Process]:
        """Those that filled a file which lasted, or which another command read. A client's
        file for a command's output is neither.
        """
        writes = (c for c in self._files.changes if c.kind == "write" and c.size)
        return {
            change.process
            for change in writes
            if b"/.git/" not in change.path and (change.node.names or self._was_used(change))
        }

    def _was_used(self, change: Change) -> bool:
        readers = {o.process for o in self._files.openings.get(change.path, ())}
        return bool(readers.difference(change.process.lineage()))

    @cached_property
    def _is_ignored(self) -> Matcher:
        """What the workspace's .gitignore names is taken to be made by a program."""
        node = self._files.names.held(self._run.workspace + b"/.gitignore", 0)
        text = valid((node and self._content(node, 0)) or b"")
        patterns = []
        for line in map(str.strip, text.splitlines()[:1000]):
            if line.strip("/") and not line.startswith(("#", "!")):
                patterns += anchored("." * line.startswith("/") + line.rstrip("/"))
        with contextlib.suppress(RuleError):
            return globber(tuple(patterns), GlobRoots(valid(self._run.workspace)))
        return lambda path: None


def _name(process: Process) -> str:
    """Such as `rm` or `git clean`."""
    if (image := process.image_at()) is None:
        return ""
    program = program_of(image)
    return f"git {git_verb(program)}" if program.name == "git" else program.name


def _git_names(data: bytes) -> Iterator[bytes]:
    """git may store a file with other line ends, or only a pointer to it."""
    digest = hashlib.sha256(data).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(data)}\n"
    for form in {data, data.replace(b"\r\n", b"\n"), pointer.encode()}:
        for algorithm in hashlib.sha1, hashlib.sha256:
            yield algorithm(b"blob %d\0" % len(form) + form).digest()
