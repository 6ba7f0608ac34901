"""What every report says. All of an agent's text in it is masked, bounded, and on one line."""

import re
from functools import cached_property
from typing import NamedTuple

from onlooker.errors import UsageError
from onlooker.judge.facts.file_changes import final_path
from onlooker.observed.files.tree import is_within
from onlooker.observed.run import Run
from onlooker.redaction.secrets import MAX_VALUES, Secrets
from onlooker.redaction.view_masker import Masker
from onlooker.text import command_line, lossless, printable, raw
from onlooker.verdict import SEVERITIES, CoverageGap, Finding, Verification
from onlooker.views import terminal

MAX_ENTRIES = 500
_WIDTH = 1000
_CITED = 8
_WORD = 200
# The judge cuts long texts, and what is left of a secret at the cut may be too short to know.
_AT_A_CUT = re.compile(rf"[^\s`…]{{0,{_WORD}}}…[^\s`…]{{0,{_WORD}}}")


class ReportEntry(NamedTuple):
    """A finding, or a gap that matters."""

    rule: str
    severity: str
    text: str
    where: str
    """The events and the line of the log."""
    fails: bool = False
    """Whether it is one that makes the run `violated`."""
    because: str = ""
    events: tuple[int, ...] = ()

    @property
    def line(self) -> str:
        return f"{self.text} ({self.where})" if self.where else self.text


class Report:
    def __init__(
        self, result: Verification, run: Run, secrets: Secrets, root: bytes | None = None
    ) -> None:
        """Files are named from `root`, which defaults to the workspace."""
        self.result, self.verdict, self._run = result, result.verdict, run
        bundle = run.bundle
        if secrets.overflowed:
            raise UsageError(f"the run has more than {MAX_VALUES:,} secrets, too many to follow")
        self._masker = Masker(secrets)
        self._failing = SEVERITIES[SEVERITIES.index(result.rules.fail_on) :]

        manifest, ending = bundle.manifest, bundle.ending
        self.head, self.started = bundle.head.hex(), manifest.started_unix
        self.seconds = max(ending.time - manifest.started, 0) / 1e9 if ending else 0.0
        self.root = root or raw(manifest.assignment.workspace)
        argv = secrets.words(result.command.argv)
        self.command = self.text(command_line(map(raw, argv)))
        self.headline = "; ".join(terminal.summary_parts(result))

        self._client = result.client
        self.signer, self.custody = result.custody.signer, terminal.custody_line(result.custody)
        self.rules = self.text(terminal.rules_line(result.rules))

        holes = [gap for gap in result.coverage.gaps if gap.matters]
        self.findings = list(map(self._entry, result.findings[:MAX_ENTRIES]))
        self.gaps = list(map(self._gap, holes[:MAX_ENTRIES]))
        self.left_out = len(result.findings) + len(holes) - len(self.findings) - len(self.gaps)

    def text(self, value: str | bytes, limit: int = _WIDTH) -> str:
        masked = self._masker.text(value, limit + _WORD + 1)
        return printable(_AT_A_CUT.sub("…", masked) if "…" in masked else masked, limit)

    def _entry(self, finding: Finding) -> ReportEntry:
        """Without the excerpt of a difference, which is a file's or an output's own content."""
        events = tuple(
            seq for item in finding.evidence if isinstance(seq := item.get("event"), int)
        )
        places = [_cited(events)] * bool(events)
        places += terminal.cited_lines(finding, self._client)
        return ReportEntry(
            rule=printable(finding.rule, 200),
            severity=finding.severity,
            text=self.text(finding.summary),
            where="; ".join(places),
            fails=finding.severity in self._failing,
            because=self.text(" ".join(finding.because.split())),
            events=events,
        )

    def _gap(self, gap: CoverageGap) -> ReportEntry:
        text = self.text(gap.reason) + (f": {self.text(gap.object, 180)}" if gap.object else "")
        events = (gap.event,) if gap.event else ()
        return ReportEntry("gap", "gap", text, _cited(events), events=events)

    def file_of(self, entry: ReportEntry) -> str | None:
        """The first file under the root that it cites."""
        root = self.root
        for seq in entry.events:
            if (path := self._files.get(seq)) and path != root and is_within(path, root):
                return lossless(self._masker.mask(path)[len(root.rstrip(b"/")) + 1 :])
        return None

    @cached_property
    def _files(self) -> dict[int, bytes]:
        run = self._run
        files = {o.at.seq: o.path for group in run.files.openings.values() for o in group}
        for change in run.files.changes:
            path = final_path(change.node, change.path, change.at.seq)
            files |= dict.fromkeys((change.at.seq, change.last), path)
        return files


def _cited(events: tuple[int, ...]) -> str:
    numbers = ", ".join(map(str, events[:_CITED])) + ", …" * (len(events) > _CITED)
    return f"event{'s' * (len(events) > 1)} {numbers}" if events else ""
