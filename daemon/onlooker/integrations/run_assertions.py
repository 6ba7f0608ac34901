"""A recorded run as a test asserts on it."""

import os
from functools import cached_property
from typing import NoReturn

from onlooker.api.bundle import Bundle, open_bundle
from onlooker.api.views import Viewing
from onlooker.bundle.reader import BundleReader
from onlooker.observed.files.tree import is_within
from onlooker.observed.gap_causes import Cause
from onlooker.observed.run import Run
from onlooker.progress import silent
from onlooker.redaction.discovery import secrets_in
from onlooker.redaction.secrets import Secrets
from onlooker.verdict import Verdict, Verification
from onlooker.views.terminal import verdict_text


class _MaskedWhenShown(str):
    """It compares as the real text, but a test that fails prints it with its secrets masked."""

    masked = ""

    def __repr__(self) -> str:
        return repr(self.masked)


class Recorded:
    """A list of facts is whole, or else reading it fails the test. So `not in` can be trusted."""

    def __init__(self, result: Verification) -> None:
        self.result = result

    def __repr__(self) -> str:
        return f"<{self.result.verdict} run in {self.result.bundle}>"

    def assert_verified(self, exit_code: int | None = 0) -> None:
        """And that the command ended with `exit_code`, unless that is None."""
        __tracebackhide__ = True
        self._expect("verified")
        if exit_code not in (None, own := self.result.command.exit_code):
            self._fail(f"expected the command to exit with {exit_code}, but it exited with {own}")

    def assert_violated(self, *rules: str) -> None:
        """And that each of `rules` has a finding."""
        __tracebackhide__ = True
        self._expect("violated")
        found = {finding.rule for finding in self.result.findings}
        if missing := [rule for rule in rules if rule not in found]:
            self._fail(f"expected a finding of {', '.join(missing)}")

    def assert_inconclusive(self) -> None:
        __tracebackhide__ = True
        self._expect("inconclusive")

    @cached_property
    def bundle(self) -> Bundle:
        return open_bundle(self.result.bundle)

    @property
    def commands(self) -> list[list[str]]:
        """The arguments of each program that was started, in order, the command's own first."""
        __tracebackhide__ = True
        processes = self._whole().processes.all
        images = {image.at.seq: image for process in processes for image in process.images}
        if not all(image.whole for image in images.values()):
            self._fail("the record lacks some of a program's arguments")
        return [self._shown(list(map(os.fsdecode, images[seq].argv))) for seq in sorted(images)]

    @property
    def changed(self) -> list[str]:
        """The paths that were written, made, moved, deleted or given other attributes, sorted.
        Those in the workspace are relative to it. Writes to its own streams do not count.
        """
        __tracebackhide__ = True
        run = self._whole()
        changes = [c for c in run.files.changes if not (c.kind == "write" and c.node.inherited)]
        paths = {change.path for change in changes}
        paths |= {change.source for change in changes if change.kind == "rename" and change.source}
        top = run.workspace
        names = (os.path.relpath(p, top) if is_within(p, top) else p for p in paths)
        return self._shown(sorted(map(os.fsdecode, names)))

    @property
    def connections(self) -> list[str]:
        """Each `ADDRESS:PORT` that it tried to reach over IP, in the order of the first try."""
        __tracebackhide__ = True
        made = (c for c in self._whole().connections.all if c.kind in ("connect", "sendto"))
        return list(dict.fromkeys(c.peer for c in made if c.family in ("ipv4", "ipv6")))

    @cached_property
    def _bundle(self) -> BundleReader:
        return Viewing().open(self.result.bundle, silent)

    @cached_property
    def _run(self) -> Run:
        return Run.of(self._bundle)

    @cached_property
    def _secrets(self) -> Secrets:
        return secrets_in(self._bundle)

    def _shown(self, texts: list[str]) -> list[str]:
        shown = list(map(_MaskedWhenShown, texts))
        for text, masked in zip(shown, self._secrets.words(texts), strict=True):
            text.masked = masked
        return [*shown]

    def _whole(self) -> Run:
        __tracebackhide__ = True
        for gap in self._run.gaps:
            if gap.hides_events or gap.cause is Cause.HANDED_OFF:
                self._fail(f"the record may lack some of what the run did: {gap.reason}")
        return self._run

    def _expect(self, verdict: Verdict) -> None:
        __tracebackhide__ = True
        if self.result.verdict != verdict:
            self._fail(f"expected the run to be {verdict}, but it is {self.result.verdict}")

    def _fail(self, problem: str) -> NoReturn:
        __tracebackhide__ = True
        told = self._secrets.text(verdict_text(self.result))
        raise AssertionError(f"{problem}\n\n{told}")
