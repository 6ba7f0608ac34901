"""The verdict on a masked pack. What was withheld can neither acquit nor accuse."""

import dataclasses
from typing import Any

from onlooker.bundle.reader import BundleReader
from onlooker.bundle.seal import Redaction, Seal
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.claims.outcomes import Outcome
from onlooker.observed.gap_causes import Cause
from onlooker.verdict import SEVERITIES, Finding, Verification

NO_POLICY = "task policies"


def fingerprint(finding: Finding) -> str:
    """Its rule and the first thing that it cites, since masks may change its words."""
    places = [item.get("event", item.get("line")) for item in finding.evidence]
    return f"{finding.rule} {next(iter(places), '')}"


def allow_for(
    bundle: BundleReader, result: Verification, matcher: Matcher, active: set[str]
) -> Verification:
    """Its signer says what the original showed. Where the pack shows otherwise under the same
    rules, a mask is the cause, and that is a gap.
    """
    assert bundle.seal and bundle.seal.redaction
    redaction = bundle.seal.redaction
    known, applied = set(redaction.findings), set(redaction.rules)
    is_old = bundle.manifest.format == 1
    doubted = [
        found
        for found in result.findings
        if fingerprint(found) not in known and (is_old or found.rule in applied)
    ]
    findings = [found for found in result.findings if found not in doubted]
    hidden = {mark.rpartition(" ")[0] for mark in known - set(map(fingerprint, findings))} & active
    absent = sorted({mark.rpartition(" ")[0] for mark in known} - active)
    reasons = ["this export does not mark what was withheld, so that cannot be checked"] * is_old
    reasons += (f"a mask may be the cause of this finding: {found.summary}" for found in doubted)
    reasons += (f"a mask hides why {rule} fired on the original" for rule in sorted(hidden))
    reasons += [
        f"the rule {rule} fired on the original, and is not applied here" for rule in absent
    ]
    reasons += ["the masks broke its policy, which was left out"] * (
        NO_POLICY in redaction.withheld
    )
    is_holed = any(gap.matters for gap in result.coverage.gaps)
    if redaction.verdict == "inconclusive" and not (is_holed or reasons):
        reasons.append("a mask hides why the original is inconclusive")
    withdrawn = _withdraw(matcher, _lines(doubted) - _lines(findings))
    claims = dataclasses.replace(
        result.claims,
        contradicted=result.claims.contradicted - withdrawn,
        unchecked=result.claims.unchecked + withdrawn,
    )
    failing = SEVERITIES[SEVERITIES.index(result.rules.fail_on) :]
    is_doubted = result.verdict == "violated" and not any(f.severity in failing for f in findings)
    if not redaction.original:
        is_doubted, reasons = True, ["the original was not sealed", *reasons]
    return dataclasses.replace(
        result,
        verdict="inconclusive" if is_doubted else result.verdict,
        claims=claims,
        findings=findings,
        custody=dataclasses.replace(result.custody, redaction=account_of(redaction)),
    ).with_gaps(Cause.REDACTED, reasons)


def _lines(findings: list[Finding]) -> set[object]:
    return {item["line"] for finding in findings for item in finding.evidence if "line" in item}


def _withdraw(matcher: Matcher, lines: set[object]) -> int:
    doubted = {
        key: (case, Outcome("undecided", fact="what was withheld may explain a difference"))
        for key, (case, outcome) in matcher.results.items()
        if outcome.status == "contradicted" and case.logged.claim.line in lines
    }
    matcher.results.update(doubted)
    return len(doubted)


def account_of(redaction: Redaction) -> dict[str, Any]:
    """What a reader is told of a redaction."""
    original = Seal.opened(redaction.original.encode()) if redaction.original else None
    return {
        "original_head": original.head if original else "",
        "original_signer": original.signer if original else "",
        "original_verdict": redaction.verdict,
        "withheld": redaction.withheld,
        "paths": redaction.paths,
    }
