"""What is kept of each trial's verdict, and the job's summary of them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from harbor.models.job.result import JobResult

from onlooker.integrations.harbor import rewards
from onlooker.reports.markdown import code
from onlooker.text import counted, printable
from onlooker.verdict import EXIT_CODES, Verification

REPLAY, VERDICT, SUMMARY = "replay.html", "onlooker.json", "onlooker.md"
_WORST_FIRST = ("violated", "inconclusive", "verified")


@dataclass(frozen=True)
class TrialVerdict:
    verdict: str
    reason: str
    bundle: str | None = None
    """That of its worst step."""
    steps: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, results: Sequence[Verification], failure: str) -> Self:
        steps = [each.to_dict() | {"bundle": str(each.bundle)} for each in results]
        worst = min(results, key=lambda each: _WORST_FIRST.index(each.verdict), default=None)
        if worst is None or (failure and worst.verdict == "verified"):
            reason = f"no record: {failure or 'the agent never started'}"
            return cls("inconclusive", reason, None, steps)
        findings = (f"{each.rule}: {each.summary}" for each in worst.findings)
        gaps = (gap.reason for gap in worst.coverage.gaps if gap.matters)
        reason = next(findings if worst.verdict == "violated" else gaps, "")
        return cls(worst.verdict, reason, str(worst.bundle), steps)

    def save(self, folder: Path) -> None:
        (folder / VERDICT).write_text(json.dumps(asdict(self), indent=1) + "\n")


def write(job: JobResult, folder: Path) -> str:
    """Write the summary, with the trials from before a resume too. Returns it for a terminal."""
    rows = []
    for trial in job.trial_results:
        if (saved := folder / trial.trial_name / VERDICT).exists():
            scores = rewards.of_task(trial)
            has_passed = trial.reward_valid and scores.get("reward", min(scores.values())) >= 1
            rows.append((has_passed, TrialVerdict(**json.loads(saved.read_bytes())), saved.parent))
    rows.sort(key=lambda row: (not row[0], _WORST_FIRST.index(row[1].verdict), row[2]))
    counts = []
    for wanted, how in (True, "passed"), (False, "did not pass"):
        found = Counter(each.verdict for has_passed, each, _ in rows if has_passed == wanted)
        figures = ", ".join(f"{found[word]} {word}" for word in EXIT_CODES)
        counts += [f"{counted(found.total(), 'trial')} {how}: {figures}."] * bool(found)
    counts = counts or ["No trial was recorded."]
    page, shown = ["# Onlooker", "", *counts, ""], [f"Onlooker: {' '.join(counts)}"]
    for has_passed, each, trial in rows:
        state, reason = f"{'pass' if has_passed else 'fail'}, {each.verdict}", each.reason
        replay = trial / REPLAY if (trial / REPLAY).exists() else trial / VERDICT
        link = f"[{code(printable(trial.name))}]({quote(trial.name)}/{replay.name})"
        page.append(f"- {link} {state}" + f": {code(printable(reason, 300))}" * bool(reason))
        shown.append(f"  {state:<20}{replay.absolute().as_uri()}")
        shown += [f"    {printable(reason, 300)}"] * bool(reason)
    (folder / SUMMARY).write_text("\n".join(page) + "\n")
    return "\n".join([*shown, f"The summary is in {folder / SUMMARY}."])
