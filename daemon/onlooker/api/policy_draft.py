"""Draft a task policy from recorded runs."""

from collections.abc import Iterable
from pathlib import Path

from onlooker.api.verify import Judge, listed
from onlooker.bundle.reader import BundleReader
from onlooker.errors import UsageError
from onlooker.policy import draft
from onlooker.progress import silent
from onlooker.rules.packs import load_rules, shipped_packs
from onlooker.text import StrPath, printable


def suggest_policy(bundles: Iterable[StrPath]) -> str:
    """The text of a policy that allows what these runs did, and requires what all of them did.

    Raises `UsageError` for a run that lied or has gaps, since it may not show all that it did.
    """
    if not (paths := listed(bundles)):
        raise UsageError("name at least one bundle")
    # Named as the policy, it keeps each bundle's own out of the draft.
    judge = Judge(draft.PACKS, policy=shipped_packs()["default"])
    default = {rule.id for rule in load_rules()}
    runs = []
    for path in paths:
        result = (judgement := judge.examine(BundleReader(Path(path)), None, silent)).result
        grave = (f for f in result.findings if f.severity in ("high", "critical"))
        faults = [f.summary for f in grave if f.rule in default]
        faults += [gap.reason for gap in result.coverage.gaps if gap.matters]
        if faults:
            raise UsageError(f"{path} is not a good run: {printable(faults[0], 300)}")
        findings = [finding for finding in result.findings if finding.rule not in default]
        runs.append(draft.activity_of(judgement, findings, judge.assign.lists))
    return draft.draft(runs)
