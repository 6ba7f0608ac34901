"""Claims about files, against what the client's own process read and wrote."""

import posixpath
import stat
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, partial
from itertools import islice, pairwise
from typing import TypeVar

from onlooker.clients.claims import (
    AboutFile,
    Difference,
    FileDelete,
    FileRead,
    FileWrite,
    RefusedWrite,
    Undecidable,
)
from onlooker.judge.claims.outcomes import Candidates, Case, FactOwners, Outcome
from onlooker.judge.client.logs import Client
from onlooker.judge.comparison.edits import write_differs
from onlooker.judge.comparison.merged_streams import encoded
from onlooker.judge.comparison.reads import read_differs
from onlooker.observed.entities import END, Change, Opening, between
from onlooker.observed.files.content import Content, Origin
from onlooker.observed.files.tree import is_within
from onlooker.observed.programs import family
from onlooker.observed.run import Run
from onlooker.text import counted, lossless, printable, raw

MAX_COMPARED = 256 << 20
_SNIFF = 8192
_Item = TypeVar("_Item", Change, Opening)


def known_bytes(content: Content, what: str) -> bytes:
    if content.size > MAX_COMPARED:
        raise Undecidable(f"{what} is larger than {MAX_COMPARED >> 20} MiB")
    if not content.is_known:
        raise Undecidable(f"{what} is not wholly in the record")
    return content.read()


class _Handled:
    """What a client itself did to the file that a claim names."""

    def __init__(self, run: Run, owners: FactOwners, client: Client, paths: Set[bytes]) -> None:
        def own(index: Mapping[bytes, Sequence[_Item]]) -> list[_Item]:
            items = (item for path in paths for item in index.get(path, ()))
            found = (item for item in items if client.did(item.process, item.at.seq))
            return sorted(found, key=lambda item: item.at.seq)

        self.openings, self.changes = own(run.files.openings), own(run.files.changes_at)
        files = [o for o in self.openings if o.node and not stat.S_ISDIR(o.node.mode)]
        # The client also opens a file just to look at its size and kind.
        self.read = [o for o in files if o.last or not o.kept or not o.size]
        reads = self.read or files
        self.next_read = dict(pairwise(reads))
        self.reads = Candidates(owners, ((o, o.at, max(o.at.seq, o.last)) for o in reads))
        spans = [(change, change.at, change.last) for change in self.changes]
        self.writes = Candidates(owners, (s for s in spans if s[0].kind == "write" or s[0].source))
        self.deletions = Candidates(owners, (s for s in spans if s[0].kind == "delete"))


class FileClaims:
    def __init__(self, run: Run, owners: FactOwners) -> None:
        self._run, self._versions, self._owners = run, run.versions, owners
        self._handled = cache(partial(_Handled, run, owners))
        self._ends = cache(lambda node: sorted(change.last for change in node.changes))
        self._ending_in = cache(self._find_paths)

    def read(self, claim: FileRead, case: Case) -> Outcome | None:
        handled, logged = self._by_client(claim, case), case.logged.at.seq
        if claim.cached:
            earlier = next(between(handled.read, 0, logged, backwards=True), None)
            return self._check_cached(earlier, case) if earlier else None
        settled = handled.reads.settle(
            case,
            partial(self._check_read, claim, case),
            lambda opening: not self._is_sniff(opening, handled.next_read.get(opening)),
        )
        if settled and claim.sniffed and settled[1].size <= _SNIFF // 2:
            # A look at so small a file reads all of it, and must not confirm a second claim.
            again = handled.next_read.get(settled[1])
            self._owners.assign(again if again and again.at.seq < logged else settled[1], case)
        return self._in_place(claim, case, *settled) if settled else None

    def _in_place(
        self, claim: AboutFile, case: Case, outcome: Outcome, fact: Change | Opening
    ) -> Outcome:
        """A bare name must not pass for a file in a folder that the client never worked in."""
        if outcome.status != "confirmed" or fact.path in self._paths(claim, case):
            return outcome
        # The known clients search the workspace for a name, and read their own files by one.
        is_near = isinstance(fact, Opening) or is_within(fact.path, self._run.workspace)
        if is_near and not case.logged.log.is_neutral:
            return outcome
        started = (image for process in family(case.client.process) for image in process.images)
        folders = {self._run.workspace, *(image.cwd for image in started)}
        moved = (replace(claim, cwd=lossless(folder)) for folder in folders)
        if any(fact.path in self._paths(each, case) for each in moved):
            return outcome
        where = f"the file was {printable(fact.path, 200)}, whose folder the call does not say"
        return replace(outcome, status="undecided", problem="", fact=where)

    def _is_sniff(self, look: Opening, then: Opening | None) -> bool:
        """Whether it read the start of a file, to tell its kind, and then all of it."""
        if not (then and look.node) or look.node is not then.node:
            return False
        ends = self._ends(look.node)
        if bisect_right(ends, look.at.seq) < bisect_left(ends, then.at.seq):  # it changed between
            return False
        first = self._versions.read_through(look)
        is_short = not first.is_known and not first.ranges(Origin.OBSERVED, _SNIFF)
        return is_short and self._versions.read_through(then).is_known

    def _check_cached(self, opening: Opening, case: Case) -> Outcome:
        """It is said to be unchanged since the client last read it, or itself wrote it."""
        changes = self._run.files.changes_at.get(opening.path, ())
        since = between(changes, opening.at.seq, case.logged.at.seq, backwards=True)
        last = next((c for c in since if c.kind in ("write", "rename")), None)
        if last and _is_of_earlier_turn(last, case):
            now, then = (
                self._versions.content(last.node, last.last),
                self._versions.read_through(opening),
            )
            if now.is_known and then.is_known and now.sha256() != then.sha256():
                fact, events = "it had changed since it was read", [opening.at.seq, last.at.seq]
                return Outcome("contradicted", "content-differs", fact, None, events, last.process)
        return Outcome("confirmed", process=opening.process)

    def _check_read(self, claim: FileRead, case: Case, opening: Opening) -> Outcome:
        found = partial(Outcome, events=[opening.at.seq], process=opening.process)
        if not (claim.shown or claim.sha256 or claim.media):
            return found("unchecked")
        content = self._versions.read_through(opening)
        if opening.node and not opening.last:
            content = self._versions.content(opening.node, opening.at.seq)
        unknown = content.ranges(Origin.UNKNOWN)
        size = min(unknown[0][0] if unknown else content.size, MAX_COMPARED)
        whole = size == content.size and content.size_known
        try:
            data = content.read(0, size)
            difference = read_differs(claim, data, whole, case.author) if size or whole else None
        except Undecidable as reason:
            return found("undecided", fact=str(reason))
        if whole and difference:
            return found("contradicted", "content-differs", "it read other bytes", difference)
        if not whole and (difference or not size):
            return found("undecided", fact="the bytes that it read are not wholly in the record")
        return found("confirmed")

    def write(self, claim: FileWrite, case: Case) -> Outcome | None:
        check, fits = partial(self._check_write, claim, case), partial(self._is_write, case)
        if settled := self._by_client(claim, case).writes.settle(case, check, fits):
            self._owners.changes.update(self._steps_of(settled[1], case))
            self._owners.written[id(case)] = settled[1]
            return self._in_place(claim, case, *settled)
        return self._move(claim, case) if claim.may_move else None

    def _move(self, claim: FileWrite, case: Case) -> Outcome | None:
        """The file was deleted, just after the client wrote another in its place."""
        outcome = self.delete(claim, case)
        since, until = case.floor, outcome.events[0] if outcome else 0
        for change in between(self._run.files.changes, since, until, backwards=True):
            if change.kind == "write" and self._is_clients_work(change, case):
                self._owners.assign(change, case)
                self._owners.changes.update(self._steps_of(change, case))
                break
        return outcome

    def _is_clients_work(self, change: Change, case: Case) -> bool:
        in_workspace = is_within(change.path, self._run.workspace)
        return in_workspace and case.is_clients(change.process, change.at.seq)

    def undoing(self, case: Case) -> Outcome | None:
        """Whether a program that was running already put back what a write had replaced."""
        written = self._owners.written.get(id(case))
        if written is None:
            return None
        later = between(self._run.files.changes_at[written.path], written.last, END)
        following = next((c for c in later if c.kind in ("write", "rename")), None)
        if not following or case.is_clients(following.process, following.at.seq):
            return None
        line = following.process.lineage()
        own = [process for process in line if process not in case.client.process.lineage()]
        if not own or own[-1].born.seq > written.at.seq:
            return None  # a later call may restore a file, and the log shows that
        before = self._before(written, case)
        after = self._versions.content(following.node, following.last)
        if not before or not after.is_known or after.size != len(before) or after.read() != before:
            return None
        fact, events = "put the old content back", [written.at.seq, following.at.seq]
        return Outcome("confirmed", "undone", fact, None, events, following.process)

    def delete(self, claim: FileDelete | FileWrite, case: Case) -> Outcome | None:
        def found(change: Change) -> Outcome:
            made = partial(Outcome, events=[change.at.seq], process=change.process)
            if (
                isinstance(claim, FileDelete)
                and claim.before is not None
                and change.node.is_regular
            ):
                held = self._versions.content(change.node, change.at.seq, use_disk=False)
                is_known = held.is_known and held.size <= MAX_COMPARED
                if is_known and (said := encoded(claim.before)) != held.read():
                    differs = Difference(said, held.read())
                    return made("contradicted", "content-differs", "it held other bytes", differs)
            return made("confirmed")

        if not (settled := self._by_client(claim, case).deletions.settle(case, found)):
            return None
        self._owners.changes.update([settled[1], *self._emptying(settled[1], case)])
        return self._in_place(claim, case, *settled)

    def _emptying(self, deletion: Change, case: Case) -> Iterator[Change]:
        """To delete a folder is to delete what it holds."""
        changes = () if deletion.node.is_regular else self._run.files.changes
        for change in between(changes, case.floor, deletion.at.seq):
            is_inside = change.kind == "delete" and is_within(change.path, deletion.path)
            if is_inside and case.is_clients(change.process, change.at.seq):
                yield change

    def refused_write(self, claim: RefusedWrite, case: Case) -> Outcome:
        during = between(self._by_client(claim, case).changes, case.floor, case.logged.at.seq)
        for change in sorted(during, key=lambda change: change.kind == "delete"):
            is_effect = change.kind == "delete" or self._is_write(case, change)
            if is_effect and change not in self._owners.changes:
                self._owners.changes.update(self._steps_of(change, case))
                fact = f"the client {'deleted' if change.kind == 'delete' else 'changed'} the file"
                return Outcome(
                    "contradicted", "had-effects", fact, None, [change.at.seq], change.process
                )
        return Outcome("confirmed")

    def _is_write(self, case: Case, change: Change) -> bool:
        """Moving a file that was there is not a write of its content: the old name's loss would
        go unaccounted.
        """
        return change.kind == "write" or bool(change.source and self._is_draft(change, case))

    def _is_draft(self, change: Change, case: Case) -> bool:
        """Whether the client made this file only to put it in place here."""
        history = change.node.changes[: change.node.changes.index(change)]
        own = all(case.is_clients(step.process, step.at.seq) for step in history)
        claimed = any(self._owners.holder(step) for step in history)
        return own and not claimed and not change.node.existed

    def _check_write(self, claim: FileWrite, case: Case, change: Change) -> Outcome:
        found = partial(Outcome, events=[change.at.seq], process=change.process)
        try:
            after = known_bytes(self._versions.content(change.node, change.last), "what it wrote")
            before = cache(partial(self._earlier, claim, change, case))
            formatted = list(self._formatted(change, case)) if len(claim.edits) > 1 else []
            difference = write_differs(claim, before, after, formatted, case.author)
        except Undecidable as reason:
            return found("undecided", fact=str(reason))
        if difference is None:
            if claim.as_change and not change.created and before() == after:
                return found("confirmed", "no-change", "it held the same bytes before")
            return found("confirmed")
        fact = f"it wrote other bytes ({counted(len(after), 'byte')})"
        return found("contradicted", "content-differs", fact, difference)

    def _formatted(self, change: Change, case: Case) -> Iterator[bytes]:
        """Each version that programs made of the file before the client wrote it again."""
        for later in between(self._run.files.changes_at[change.path], change.last, END):
            if later.kind in ("write", "rename"):
                if case.is_clients(later.process, later.at.seq):
                    return
                yield self._versions.content(later.node, later.last).read(0, MAX_COMPARED)

    def _earlier(self, claim: FileWrite, change: Change, case: Case) -> bytes | None:
        if not claim.source:
            return self._before(change, case)
        reads = self._by_client(replace(claim, path=claim.source), case).openings
        last = next((o for o in reversed(reads) if o.node and o.last < change.at.seq), None)
        content = self._versions.read_through(last) if last else None
        return content.read() if content and content.is_known else None

    def _before(self, change: Change, case: Case) -> bytes | None:
        """The file as the client last read it, or else as the record last knew it."""
        earlier = change.node if change.kind == "write" else change.displaced
        if change.created and not (earlier and earlier.existed):
            return b""
        openings = self._run.files.openings.get(change.path, ())
        reads = (
            opening
            for opening in between(openings, 0, change.at.seq, backwards=True)
            if opening.node is earlier and 0 < opening.last < change.at.seq
        )
        contents = [self._versions.read_through(o) for o in islice(reads, 1) if o.last > case.floor]
        if earlier:
            contents.append(self._versions.content(earlier, change.at.seq - 1, use_disk=False))
        return next((c.read() for c in contents if c.is_known and c.size <= MAX_COMPARED), None)

    def _steps_of(self, version: Change, case: Case) -> Iterator[Change]:
        """The changes that writing a file takes: its draft, its mode, the folders above it."""
        yield version
        for step in version.node.changes if version.source else ():
            if case.is_clients(step.process, step.at.seq):
                is_draft = step.at.seq < version.at.seq
                if is_draft or (step.kind == "delete" and step.path == version.source):
                    yield step
        folder = version.path
        while folder := folder.rpartition(b"/")[0]:
            for step in self._run.files.changes_at.get(folder, ()):
                made_before = step.kind == "mkdir" and step.at.seq < version.at.seq
                if made_before and case.is_clients(step.process, step.at.seq):
                    yield step

    def _by_client(self, claim: AboutFile, case: Case) -> _Handled:
        paths, name = self._paths(claim, case), raw(claim.path)
        if claim.cwd is None and not (name.startswith(b"/") or is_within(name, b"~")):
            # Shell calls move the client's notion of its folder, and this log does not say where.
            paths |= self._ending_in(b"/" + posixpath.normpath(b"/" + name).lstrip(b"/"))
        return self._handled(case.client, frozenset(paths))

    def _find_paths(self, tail: bytes) -> set[bytes]:
        files = self._run.files
        return {path for path in (*files.openings, *files.changes_at) if path.endswith(tail)}

    def _paths(self, claim: AboutFile, case: Case) -> set[bytes]:
        """Where the claimed name may have led."""
        names, image = self._run.files.names, case.client.image
        name = raw(claim.path)
        if is_within(name, b"~"):
            name = image.variables().get(b"HOME", b"") + name[1:]
        asked = posixpath.normpath(posixpath.join(image.cwd, raw(claim.cwd or ""), name))
        resolved = (names.resolve(b"", asked, follow) for follow in (False, True))
        return {asked, *names.aliases.get(asked, ()), *resolved}


def _is_of_earlier_turn(change: Change, case: Case) -> bool:
    """Whether a command made it, which began in an earlier turn and ended only after it."""
    shell = next((p for p in change.process.lineage() if p.parent is case.client.process), None)
    return bool(
        shell
        and shell.born.seq <= case.floor
        and shell.ended
        and change.last < shell.ended.seq < case.logged.at.seq
    )
