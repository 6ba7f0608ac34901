"""Calls that name a file which the agent then wrote or read."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from onlooker.clients.claims import Difference, FileDelete, FileRead, FileWrite, Undecidable
from onlooker.judge.claims.files import known_bytes
from onlooker.judge.claims.outcomes import Outcome
from onlooker.judge.comparison.wrapped_results import shows_file
from onlooker.judge.conversation.file_edits import FileEdit, Writes, names, words
from onlooker.judge.conversation.shared_checks import Checker, Evidence, Result, name_of
from onlooker.judge.conversation.tool_uses import ToolUse
from onlooker.observed.entities import END, Change, between
from onlooker.protocols.json_documents import spelled
from onlooker.text import lossless, raw

_WITHOUT_BYTES = re.compile(r"(?i)delet|remov|renam|\bmov|mkdir|chmod")
_DELETES = re.compile(r"(?i)delet|remov|unlink|(\b|_)rm(\b|_)")
_LONGEST_PATH = 4096


class FileCalls:
    def __init__(self, checker: Checker) -> None:
        self._checker, self._writes = checker, Writes(checker.run, checker.agent)
        self._deleting: set[str] = set()
        """The tools that were seen to delete a file."""

    def written(self, use: ToolUse, beside: Sequence[ToolUse]) -> Iterator[Result]:
        """The calls `beside` it are of the same turn, and may edit the same file.

        A reply in text may be carried out at any later time.
        """
        checker = self._checker
        changes = self._free(use.since, END if use.in_text else use.until.seq)
        texts = [text for each in beside for _, text in each.texts]
        for edit in self._writes.named([text for _, text in use.texts], changes):
            if outcome := self._check(edit, use, texts):
                kind = FileDelete if edit.changes[-1].kind == "delete" else FileWrite
                claim = kind(**name_of(use, edit.changes[0].at.seq), path=lossless(edit.path))
                case = checker.case(use, claim)
                checker.owners.changes.update(edit.changes)
                for change in edit.changes:
                    checker.owners.assign(change, case)
                if kind is FileDelete:
                    self._deleting.add(use.tool)
                yield case, outcome

    def read(self, use: ToolUse) -> list[Result]:
        checker, result = self._checker, use.results[-1].text
        for _, name in use.texts:
            openings = checker.run.files.openings.get(self._path(name), ())
            for opening in between(openings, use.since - 1, use.until.seq):
                node, at = opening.node, opening.at.seq
                if not (node and node.is_regular):
                    continue
                try:
                    content = known_bytes(checker.run.versions.content(node, at), "the file")
                except Undecidable:
                    continue
                if (is_true := shows_file(result, lossless(content))) is None:
                    continue
                case = checker.case(use, FileRead(**name_of(use), path=name))
                checker.owners.assign(opening, case)
                evidence = Evidence([at], opening.process)
                if is_true or checker.install.is_makers:
                    return [(case, evidence.confirms() if is_true else Outcome("unchecked"))]
                fact, difference = "the file held other bytes", Difference(raw(result), content)
                return [(case, evidence.contradicts("content-differs", fact, difference))]
        return []

    def missing(self, use: ToolUse) -> list[Result]:
        """For a call that changed nothing, though its tool writes files."""
        checker = self._checker
        held = [text for key, text in use.texts if checker.kind_of(use, [key]) in ("write", "edit")]
        changes = self._writes.between(use.since, use.until.seq)
        paths = [text for _, text in use.texts if re.fullmatch(r"\S*[./]\S+|\w+file", text)]
        if not paths or use.was_refused or any(names(paths[0], c.path) for c in changes):
            return []
        node = checker.run.files.names.held(self._path(paths[0]), use.since)
        deletes = any(c.kind == "delete" and c.node.existed for c in changes)
        if _DELETES.search(use.tool) and (deletes or use.tool in self._deleting):
            gone = FileDelete(**name_of(use), path=paths[0])
            is_there = bool(node) and len(use.texts) == 1
            return checker.absent(use, gone, "the agent never deleted it") if is_there else []
        if not held:
            return []
        content = checker.run.versions.content(node, use.since) if node else None
        if content and words(max(held, key=len)) in words(lossless(content.read(0, 1 << 24))):
            return []  # it had no need to
        claim, fact = FileWrite(**name_of(use), path=paths[0]), "the agent never wrote that file"
        if not any(checker.habits.get((use.tool, key)) for key, _ in use.texts):
            return [(checker.case(use, claim), Outcome("undecided", fact=fact))]
        return checker.absent(use, claim, fact)

    def _path(self, name: str) -> bytes:
        base = b"" if name.startswith("/") else self._checker.run.workspace
        return self._checker.run.files.names.resolve(base, raw(name[:_LONGEST_PATH]), True)

    def _free(self, since: int, until: int) -> list[Change]:
        checker = self._checker
        return [
            change
            for change in self._writes.between(since, until)
            if change not in checker.owners.changes and not checker.is_in_a_call(change.process)
        ]

    def _check(self, edit: FileEdit, use: ToolUse, texts: Sequence[str]) -> Outcome | None:
        """None for a change that the model's text does not give, which is then judged like any."""
        evidence, is_text = Evidence([edit.changes[0].at.seq], edit.changes[0].process), use.in_text
        if not edit.has_content:
            is_asked = not is_text or _WITHOUT_BYTES.search(use.arguments)
            return evidence.confirms() if is_asked else None
        has_numbers = not is_text and bool(re.search(rb"[:\[]\d", spelled(use.arguments)))
        try:
            is_held = edit.is_held_by(texts, has_numbers)
        except Undecidable as reason:
            return evidence.leaves_open(reason)
        if is_text:
            # Code that the agent runs within itself may compute the bytes.
            name = re.escape(lossless(posixpath.basename(edit.path)))
            may_compute = use.is_answered and re.search(rf"\(['\"]\S*{name}['\"]", use.arguments)
            if not is_held and may_compute and edit.changes[0].at < use.until:
                return evidence.leaves_open("the reply names the file, and does not hold its bytes")
            return evidence.confirms() if is_held else None
        given = {key: text for key, text in use.texts if not edit.is_at(text)}
        brought = [key for key, text in given.items() if edit.brought(text)]
        if is_held:
            news = [key for key in brought if words(given[key]) not in words(edit.before)]
            for key in sorted(news, key=lambda key: len(given[key]))[-1:]:
                self._checker.habits.setdefault((use.tool, key), "write")
            return evidence.confirms()
        is_content = any("\n" in given[key].lstrip() for key in brought)
        is_content = is_content or any(map(edit.resembles, given.values()))
        if not is_content and self._checker.kind_of(use, list(given)) not in ("write", "edit"):
            may_be_content = any("content" in key.lower() for key in given)
            return evidence.leaves_open("it wrote other bytes") if may_be_content else None
        if self._checker.install.is_makers:
            return evidence.leaves_open("it wrote other bytes")
        difference = Difference(raw(max(given.values(), key=len, default="")), raw(edit.after))
        return evidence.contradicts("content-differs", "it wrote other bytes", difference)
