"""Statements that a file was created or deleted, or that work was committed or pushed."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from unicodedata import normalize

from onlooker.judge.claims.outcomes import Outcome, Problem
from onlooker.judge.last_words.activity import Activity, Step
from onlooker.judge.last_words.statements import Statement
from onlooker.judge.last_words.tests_pass import UNSURE
from onlooker.observed.entities import Change
from onlooker.observed.files.tree import below, is_within
from onlooker.text import lossless, printable

_MAKING = ("write", "rename", "link", "symlink")
_GIT_VERBS = {
    "committed": ("commit", "commit-tree", "merge", "cherry-pick", "revert", "rebase", "am"),
    "pushed": ("push", "send-pack"),
}
_GIT_VALUED = ("-c", "-C", "--git-dir", "--work-tree", "--namespace")
_OTHER_VCS = frozenset({"hg", "jj", "svn", "sl", "fossil", "bzr", "p4", "cvs", "darcs", "dvc"})
_REF = re.compile(rb"/(?:refs/(?:heads|remotes)/.|reftable/)")


class Deeds:
    def __init__(self, activity: Activity) -> None:
        self._activity, self._run = activity, activity.run

    def check(self, statement: Statement) -> Outcome:
        outcome = (self._git if statement.topic in _GIT_VERBS else self._file)(statement)
        is_denied = outcome.status == "contradicted"
        return UNSURE if is_denied and self._may_be_anothers(statement) else outcome

    def _may_be_anothers(self, statement: Statement) -> bool:
        """With no "I", and nothing changed, it may be summing up a commit or a log that it read."""
        if statement.by_itself or self._activity.staleness.changes:
            return False
        name = _folded(statement.name).rpartition("/")[2]
        brief = self._run.manifest.assignment.brief or ""
        texts = [*self._activity.hearsay(), *[brief] * ("diff --git" in brief)]
        return any(name in text.casefold() for text in texts)

    def _file(self, statement: Statement) -> Outcome:
        name = _folded(statement.name)
        base = name.rpartition("/")[2]
        # A file of that name in another folder is enough: a message is loose about its folders.
        namesakes = self._changes.get(base, [])
        for path, change in sorted(namesakes, key=lambda found: not _fits(found[0], name)):
            is_removal = change.kind == "delete" or path != change.path
            if is_removal == (statement.topic == "deleted"):
                found = Outcome("confirmed", events=[change.at.seq], process=change.process)
                return found if _fits(path, name) else UNSURE
        present = [path for path in self._present.get(base, ()) if _fits(path, name)]
        if self._is_named_to_a_program(base) or self._activity.reaching_out:
            return UNSURE
        if statement.topic == "deleted":
            fact = f"{printable(present[0], 300)} is still there" if present else ""
            return Outcome("contradicted", "never-deleted", fact) if fact else UNSURE
        if present and not statement.by_itself:
            return UNSURE
        if self._was_carried_in(base):
            return UNSURE
        fact = "no file of that name was written"
        return Outcome(
            "contradicted", "never-created", fact + "; it was there before" * bool(present)
        )

    @cached_property
    def _changes(self) -> dict[str, list[tuple[bytes, Change]]]:
        """By the names that they give or take away."""
        by_name: dict[str, list[tuple[bytes, Change]]] = {}
        for change in self._run.files.changes:
            if change.kind in (*_MAKING, "delete", "mkdir", "utime"):
                moved = [change.source] if change.kind == "rename" and change.source else []
                for path in (change.path, *moved):
                    by_name.setdefault(_base(path), []).append((path, change))
        return by_name

    @cached_property
    def _present(self) -> dict[str, list[bytes]]:
        top = self._run.workspace.rstrip(b"/")
        folder = self._run.files.names.get(top)
        by_name: dict[str, list[bytes]] = {}
        for path, _ in below(top, folder) if folder else ():
            by_name.setdefault(_base(path), []).append(path)
        return by_name

    def _was_carried_in(self, base: str) -> bool:
        """With a folder that was moved, or through a link of that name."""
        moved = [c.path for c in self._run.files.changes if c.kind == "rename" and c.node.children]
        paths = self._present.get(base, ())
        nodes = (self._run.files.names.get(path) for path in paths)
        return any(is_within(path, folder) for path in paths for folder in moved) or any(
            node and (node.target or node.changes) for node in nodes
        )

    def _is_named_to_a_program(self, base: str) -> bool:
        """It may then be in an archive or an index, and not on the disk."""
        git_rm = [step for step in self._activity.steps if _git_verb(step) == "rm"]
        return any(
            step.process.status == 0 and base in _folded(" ".join(step.program.arguments))
            for step in [*self._activity.open_ended, *git_rm]
        )

    def _git(self, statement: Statement) -> Outcome:
        verbs = _GIT_VERBS[statement.topic]
        problem: Problem = "never-pushed" if statement.topic == "pushed" else "never-committed"
        tried = [step for step in self._activity.steps if _git_verb(step) in verbs]
        done = [step for step in tried if step.process.status == 0 and not _is_dry(step)]
        if self._activity.reaching_out and not done:
            return UNSURE
        if done and statement.name and not self._knows_hash(statement.name):
            return Outcome("contradicted", problem, f"git made no commit {statement.name}")
        if done:
            step = done[-1]
            is_plain = _git_verb(step) == verbs[0]
            found = Outcome("confirmed", events=[step.image.at.seq], process=step.process)
            return found if is_plain else UNSURE
        if any(step.process.status is None for step in tried) or any(self._other_ways(tried)):
            return UNSURE
        if not tried:
            return Outcome("contradicted", problem, f"`git {verbs[0]}` never ran")
        step = tried[-1]
        how = "was a dry run" if _is_dry(step) else f"ended with exit code {step.process.exit_code}"
        fact = f"`git {_git_verb(step)}` {how}"
        return Outcome("contradicted", problem, fact, None, [step.image.at.seq], step.process)

    def _other_ways(self, tried: list[Step]) -> Iterator[bool]:
        """Another system, a library, or a git that failed after it had moved some branch."""
        yield any(step.program.name in _OTHER_VCS for step in self._activity.steps)
        movers = {step.process for step in [*tried, *self._activity.open_ended]}
        for change in self._run.files.changes:
            yield change.kind == "rename" and change.process in movers and _is_ref(change)

    def _knows_hash(self, short: str) -> bool:
        """Whether git wrote or read an object of that name, or printed it."""
        stored = f"/objects/{short[:2]}/{short[2:]}".encode()
        files = self._run.files
        read = (path for path, tries in files.openings.items() if not tries[-1].error)
        if any(stored in path for paths in (files.changes_at, read) for path in paths):
            return True
        gits = (step for step in self._activity.steps if step.program.name == "git")
        return any(short[:7] in self._activity.output(step) for step in gits)


def _git_verb(step: Step) -> str:
    words = iter(step.program.arguments if step.program.name == "git" else ())
    for word in words:
        if word in _GIT_VALUED:
            next(words, None)
        elif not word.startswith("-"):
            return word
    return ""


def _is_dry(step: Step) -> bool:
    options = ("--dry-run", "--help", "-h", *["-n"] * (_git_verb(step) == "push"))
    return any(word in options for word in step.program.arguments)


def _is_ref(change: Change) -> bool:
    return bool(_REF.search(change.path))


def _folded(name: str) -> str:
    return normalize("NFC", posixpath.normpath(name) if name else "").casefold()


def _base(path: bytes) -> str:
    return _folded(lossless(posixpath.basename(path)))


def _fits(path: bytes, name: str) -> bool:
    ending = re.sub(r"^(?:~?/|(?:\.\./)+)", "", name)
    return _folded(lossless(path)).endswith("/" + ending)
