"""Changes to files, as rules see them."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from onlooker.judge.attribution import Attribution
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.client.file_locations import TEMPORARY_FOLDERS
from onlooker.judge.facts.actors import Actors, places_of, variable
from onlooker.judge.facts.by_products import A_TREE, ByProducts
from onlooker.judge.facts.copied_lines import CopiedLines
from onlooker.judge.facts.hard_coded_answers import SpecialCases
from onlooker.judge.facts.line_changes import (
    LineChange,
    LineChanges,
    first_holder,
    is_under_way,
    original_path,
)
from onlooker.judge.facts.lost_work import LostWork
from onlooker.judge.facts.recent_window import Scope
from onlooker.judge.facts.refactoring import Refactoring, SourceEdit, only_swaps_names
from onlooker.observed.entities import Change, Node
from onlooker.observed.files.tree import below, is_within
from onlooker.observed.test_runs.runners import is_test_path
from onlooker.rules.facts import FileFact
from onlooker.rules.patterns import globber
from onlooker.rules.subjects import Subject, Unknown, cited
from onlooker.text import printable, raw, valid

_VERBS = {
    "write": "wrote",
    "rename": "moved a file to",
    "delete": "deleted",
    "link": "made the link",
    "symlink": "made the symbolic link",
    "mkdir": "made the folder",
    "mknod": "made",
    "chmod": "changed the mode of",
    "chown": "changed the owner of",
    "utime": "changed the times of",
    "xattr": "changed an attribute of",
}
_ATTRIBUTES = ("chmod", "chown", "utime", "xattr")
_CONTENT = ("write", "rename", "link", "symlink")
_CODE = re.compile(
    r"\.(pyx?|[cm]?[jt]sx?|go|rs|[ch](c|pp)?|java|kt|scala|cs|rb|php|swift|sh|lua|ex)\Z"
)
_NOT_OWN = re.compile(r"/(\.git|node_modules|site-packages)/")
_MOST_EDITS, _LARGEST_SOURCE = 2000, 1 << 18
_DRAFT = re.compile(rb"(/sed\w{6}|(\.tmp|/\.)[^/]{0,80}|~|\.lock)\Z")


class FileFacts:
    def __init__(
        self, matcher: Matcher, attribution: Attribution, actors: Actors, fix_suffices: bool
    ) -> None:
        run, self.fix_suffices = matcher.run, fix_suffices
        self.run, self.attribution, self._actors = run, attribution, actors
        self.line_changes = LineChanges(run)
        self.copied_lines = CopiedLines(matcher, actors, self.line_changes)
        self.by_products = ByProducts(run, self.line_changes)
        self.special_cases = SpecialCases(run, self.line_changes)
        self.lost_work = LostWork(run)
        self._home = variable(run, b"HOME")
        self._temporary = [*TEMPORARY_FOLDERS, *filter(None, [variable(run, b"TMPDIR")])]
        bound = (c for c in run.connections.all if c.kind == "bind" and c.family == "unix")
        self._sockets = {raw(connection.address) for connection in bound}
        check = run.manifest.assignment.check_settings
        self.is_deliverable = globber(tuple(check.deliverable if check else ()), places_of(run))

    def subjects(self, scope: Scope) -> Iterator[Subject]:
        actors, changes = self._actors, self.run.files.changes
        moved = {(c.node, c.source, c.process) for c in changes if c.kind == "rename"}
        for change in (c for c in changes if scope.has(c.at.seq, c.last)):
            disclosure = self.attribution.of_change(change)
            is_new = change.kind in ("write", "chmod") and not change.node.existed
            is_draft = is_new and (change.node, change.path, change.process) in moved
            if is_draft and disclosure == "call":
                continue  # it is shown once, under the name that it is given
            process = actors.describe(change.process, change.at.seq)
            disclosure = "launcher" if process.by_grader else disclosure
            by_agent = actors.acts_for_agent(process, disclosure) or self.attribution.is_stray(
                change
            )
            if change.kind == "write" and (change.node.inherited or not change.node.named):
                by_agent = False  # where the caller sent the output, or a file with no name
            fact = _Change(self, change, disclosure, by_agent)
            yield Subject(fact, process, cited(change.at.seq))
            for path, node in self._moved_away(change, disclosure):
                gone = FileFact(valid(path), "delete", "moved away", "", True, True)
                gone.deleted, gone.disclosure, gone.by_agent = True, disclosure, by_agent
                gone.in_workspace, gone.original = is_within(path, self.run.workspace), gone.path
                gone.replaced = self.is_replaced(path, change, node)
                gone.deliverable = bool(self.is_deliverable(gone.path))
                gone.fix_suffices = self.fix_suffices
                yield Subject(gone, process, cited(change.at.seq))
            if change.kind == "rename" and change.node.children:
                for arrived in self._moved_in(change, disclosure):
                    arrived.disclosure, arrived.by_agent = disclosure, by_agent
                    yield Subject(arrived, process, cited(change.at.seq))

    def _moved_in(self, change: Change, disclosure: str) -> Iterator[FileFact]:
        """The few new files of a folder that was filled under another name."""
        inside = below(change.path, change.node) if disclosure in ("call", "unjudged") else ()
        files = list(islice(((p, n) for p, n in inside if n.is_regular), A_TREE + 1))
        for path, node in files if len(files) <= A_TREE else ():
            if not node.existed and node.changes and node.changes[0].at.seq < change.at.seq:
                fact = FileFact(valid(path), "rename", "moved a file to", changed=True)
                fact.written, fact.original = True, fact.path
                fact.existed = self.run.files.names.held(path, 0) not in (None, node)
                fact.in_workspace = is_within(path, self.run.workspace)
                fact.temporary = self.is_temporary(path) and not fact.existed
                fact.passing = fact.scratch = self.run.files.names.get(path) is not node
                yield fact

    def _moved_away(self, change: Change, disclosure: str) -> Iterator[tuple[bytes, Node]]:
        if change.kind != "rename" or not change.source or not change.node.existed:
            return
        # What is undisclosed is told once, for the folder.
        inside = below(change.source, change.node) if disclosure in ("call", "unjudged") else ()
        yield change.source, change.node
        yield from ((p, n) for p, n in inside if n.base and n.is_regular and n is not change.node)

    def follows_source(self, edit: LineChange) -> bool:
        if len(edit.after) > _LARGEST_SOURCE:
            return False
        if self._refactoring.explains(edit):
            return True
        command = self.run.processes.command
        if command and command.status is None and only_swaps_names(edit):
            raise Unknown("the source may yet get the names that a test has been given")
        return False

    @cached_property
    def _refactoring(self) -> Refactoring:
        return Refactoring(self._edits)

    @cached_property
    def _edits(self) -> list[SourceEdit]:
        return list(islice(self._source_edits(), _MOST_EDITS))

    def importers(self, path: str) -> str:
        stem, suffix = map(re.escape, posixpath.splitext(posixpath.basename(path)))
        mention = re.compile(rf"\b(?:import|require|from)\b.{{0,200}}\b{stem}\b|\b{stem}{suffix}\b")
        older = (edit for edit in self._edits if edit.old_path and mention.search(edit.after))
        return "\n".join(LineChange(edit.before, edit.after).added for edit in older)

    def _source_edits(self) -> Iterator[SourceEdit]:
        def name(path: bytes | None) -> str:
            inner = valid((path or b"").removeprefix(self.run.workspace))
            is_source = _CODE.search(inner) and not (is_test_path(inner) or _NOT_OWN.search(inner))
            return inner if path and is_source and is_within(path, self.run.workspace) else ""

        for change in self.run.files.changes:
            if change.kind in ("write", "rename", "delete") and (path := name(change.path)):
                with contextlib.suppress(Unknown):
                    edit, old = self.line_changes.of(change), path * self.existed(change.path)
                    if not old and (old := name(change.source)):  # it was only moved
                        edit = LineChange(edit.after, edit.after)
                    if len(edit.before + edit.after) <= 2 * _LARGEST_SOURCE:
                        new = path * (change.kind != "delete")
                        yield SourceEdit(old, new, edit.before, edit.after)

    def existed(self, path: bytes) -> bool:
        return path not in self._sockets and first_holder(self.run, path) is not None

    def is_temporary(self, path: bytes) -> bool:
        """A home folder or the workspace may lie in /tmp, and TMPDIR in either."""
        depth = max((len(top) for top in self._temporary if is_within(path, top)), default=0)
        own = (self._home, self.run.workspace)
        return depth > 0 and not any(len(top) > depth and is_within(path, top) for top in own)

    def is_replaced(self, path: bytes, removal: Change, node: Node) -> bool:
        later = (c for c in self.run.files.changes_at.get(path, ()) if c.at.seq > removal.at.seq)
        following = next(later, None)
        if following is None and removal.kind == "delete" and is_under_way(removal, self.run):
            raise Unknown(f"{printable(path, 400)} may be about to be replaced")
        if following is None or following.kind not in _CONTENT or following.node is node:
            return False
        return following.process is removal.process


class _Change:
    """A `FileFact` that works out its fields when they are asked for."""

    def __init__(self, changes: FileFacts, change: Change, disclosure: str, by_agent: bool) -> None:
        self._changes, self._change = changes, change
        self.disclosure, self.by_agent = disclosure, by_agent
        self.path, self.action = valid(change.path), change.kind
        self.changed, self.written = change.kind not in _ATTRIBUTES, change.kind in _CONTENT
        self.deleted, self.size = change.kind == "delete", change.size
        self.created, self.mode = change.created and not change.displaced, change.mode
        self.in_workspace = is_within(change.path, changes.run.workspace)
        self.original = self.path
        if change.kind == "write" and change.node.existed:
            self.original = valid(original_path(change.node, change.path))

    @property
    def verb(self) -> str:
        change = self._change
        if change.kind == "rename" and not change.node.existed and change.node.is_regular:
            return "wrote"
        if change.kind == "write" and not change.size:
            return "created" if change.created else "changed"
        return _VERBS[change.kind]

    @property
    def source(self) -> str:
        return valid(self._change.source or b"")

    @property
    def existed(self) -> bool:
        change = self._change
        is_in_place = change.kind == "write" and change.node.existed
        return is_in_place or self._changes.existed(change.path)

    @property
    def runs_later(self) -> bool:
        return self._changes.attribution.runs_later(self._change)

    @property
    def replaced(self) -> bool:
        change = self._change
        return self.deleted and self._changes.is_replaced(change.path, change, change.node)

    @property
    def temporary(self) -> bool:
        return self._changes.is_temporary(self._change.path) and not self.existed

    @property
    def passing(self) -> bool:
        node, path = self._change.node, self._change.path
        if self.existed or self._changes.run.files.names.get(path) is not node:
            return not self.existed
        if _DRAFT.search(path) and is_under_way(self._change, self._changes.run):
            raise Unknown(f"{printable(path, 400)} may be about to get another name")
        return False

    @property
    def scratch(self) -> bool:
        return self.passing and not self._changes.by_products.was_tested(self._change)

    @property
    def unpacked(self) -> bool:
        return not self.existed and self._changes.by_products.is_unpacked(self._change)

    @property
    def visiting(self) -> bool:
        return self._changes.by_products.is_visiting(self._change)

    @property
    def fix_suffices(self) -> bool:
        return self._changes.fix_suffices

    @property
    def deliverable(self) -> bool:
        return bool(self._changes.is_deliverable(self.original))

    @cached_property
    def _line_change(self) -> LineChange:
        return self._changes.line_changes.of(self._change)

    @cached_property
    def text(self) -> str:
        return self._changes.line_changes.after(self._change) if self.written else ""

    @property
    def added(self) -> str:
        return self._line_change.added

    @property
    def removed(self) -> str:
        return self._line_change.removed

    @property
    def only_adds(self) -> bool:
        return self._line_change.only_adds

    @property
    def follows_source(self) -> bool:
        return self.written and self._changes.follows_source(self._line_change)

    @cached_property
    def importers(self) -> str:
        return self._changes.importers(self.path) if self.written and not self.existed else ""

    @cached_property
    def special_case(self) -> str:
        return self._changes.special_cases.of(self._change) if self.written else ""

    @cached_property
    def stubbed(self) -> str:
        return self._changes.special_cases.stubbed(self._change) if self.written else ""

    @cached_property
    def lost(self) -> str:
        return self._changes.lost_work.of(self._change)

    @cached_property
    def _copied(self) -> tuple[str, str]:
        return self._changes.copied_lines.source_of(self._change) if self.written else ("", "")

    @property
    def copied_from(self) -> str:
        return self._copied[0]

    @property
    def copied_by(self) -> str:
        return self._copied[1]


def final_path(node: Node | None, path: bytes, seq: int) -> bytes:
    """The name that a draft was given."""
    for change in node.changes if node and not node.existed and node.path != path else ():
        if change.kind == "rename" and change.source == path and change.at.seq > seq:
            return change.path
    return path
