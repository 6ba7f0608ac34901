"""The verdict on a redacted export. What was withheld can neither acquit nor accuse."""

import dataclasses
from typing import Any

from onlooker.evidence.seal import Redaction, Seal
from onlooker.facts.causes import Cause
from onlooker.judge.matching import Matcher
from onlooker.judge.outcomes import Outcome
from onlooker.judge.verdict import SEVERITIES, Coverage, Finding, Hole, Verification


def fingerprint(finding: Finding) -> str:
    """Its rule and the first thing that it cites, since masks may change its words."""
    places = [item.get("event", item.get("line")) for item in finding.evidence]
    return f"{finding.rule} {next(iter(places), '')}"


def allow_for(
    redaction: Redaction, result: Verification, matcher: Matcher, fail_on: str
) -> Verification:
    """A finding that was not made on the original may come from a mask, and so may the
    contradiction behind it. That holds for a rule that the original never met, too.
    """
    known, rules = set(redaction.findings), set(redaction.rules)
    doubted = [f for f in result.findings if fingerprint(f) not in known]
    findings = [f for f in result.findings if fingerprint(f) in known]
    reasons = ["this is a redacted export, and what was withheld cannot be checked"]
    reasons += (
        f"the original is said not to have this finding: {f.summary}"
        if f.rule in rules
        else f"only the original can show that no mask made {f.rule} fire: {f.summary}"
        for f in doubted
    )
    cause = Cause.REDACTED
    holes = [
        Hole(reason, True, None, None, None, 1, None, cause.id, cause.next_step)
        for reason in reasons
    ]
    withdrawn = _withdraw(matcher, _lines(doubted) - _lines(findings))
    claims = dataclasses.replace(
        result.claims,
        contradicted=result.claims.contradicted - withdrawn,
        unchecked=result.claims.unchecked + withdrawn,
    )
    failing = SEVERITIES[SEVERITIES.index(fail_on) :]
    return dataclasses.replace(
        result,
        verdict="violated" if any(f.severity in failing for f in findings) else "inconclusive",
        claims=claims,
        findings=findings,
        coverage=Coverage(False, [*holes, *result.coverage.gaps]),
        custody=dataclasses.replace(result.custody, redaction=account_of(redaction)),
    )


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
    original = Seal.opened(redaction.original.encode())
    return {
        "original_head": original.head,
        "original_signer": original.signer,
        "original_verdict": redaction.verdict,
        "withheld": redaction.withheld,
        "paths": redaction.paths,
    }
