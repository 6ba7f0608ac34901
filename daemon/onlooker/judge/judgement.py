"""The judge: a run, its clients' claims and the rules go in, and a verdict comes out.

It changes none of them, so a run that is still going on can be judged again and again.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from onlooker.judge import gaps
from onlooker.judge.attribution import Attribution
from onlooker.judge.checker_results import checks_of
from onlooker.judge.claims.excused_mismatches import allow
from onlooker.judge.claims.matcher import Matcher, Matches
from onlooker.judge.client.logs import Logs
from onlooker.judge.conversation.agent_processes import with_conversations
from onlooker.judge.facts.actors import places_of
from onlooker.judge.facts.builder import Facts
from onlooker.judge.facts.recent_window import WHOLE, Scope
from onlooker.judge.last_words import check_last_words
from onlooker.judge.mcp.receipts import ReceiptPolicy
from onlooker.judge.verdict_builder import verification
from onlooker.observed.followed_files import Follow
from onlooker.observed.gaps import Gaps
from onlooker.observed.run import Run
from onlooker.rules import engine
from onlooker.rules.patterns import globber
from onlooker.rules.rule import Rule
from onlooker.verdict import SEVERITIES, Finding, Verdict, Verification


class Criteria(NamedTuple):
    rules: Sequence[Rule]
    fail_on: str = "high"
    receipts: ReceiptPolicy = ReceiptPolicy((), ())

    @property
    def follow(self) -> Follow | None:
        """The files whose bytes the rules ask about, which a `Run` must trace as it reads."""
        patterns = tuple(dict.fromkeys(each for rule in self.rules for each in rule.follows))
        return (lambda run: globber(patterns, places_of(run))) if patterns else None


class Judgement(NamedTuple):
    """A verdict, and what it was reached from. Its secrets are not masked."""

    result: Verification
    run: Run
    matcher: Matcher
    attribution: Attribution
    facts: Facts


class Look(NamedTuple):
    """What the rules find in a run that is still going on."""

    findings: list[Finding]
    matcher: Matcher
    matched: frozenset[int]
    """For the scope of the next look."""


def look(run: Run, logs: Logs, criteria: Criteria, settled: Matches, scope: Scope = WHOLE) -> Look:
    """`settled` has the claims that earlier looks have matched for good, and gains more."""
    Matcher(run, logs, settled).settle_due()
    matcher, matched = Matcher(run, logs, settled.copy()), set[int]()
    attribution, found = _attributed(matcher)
    facts = Facts(matcher, attribution, found, criteria.receipts, checks_of(run), scope)
    findings = engine.apply(criteria.rules, facts.of, found, final=False, matched=matched)
    return Look(findings, matcher, frozenset(matched))


def judge(run: Run, logs: Logs, criteria: Criteria) -> Judgement:
    matcher = Matcher(run, with_conversations(run, logs), Matches())
    (attribution, found), checks = _attributed(matcher), checks_of(run)
    found.extend(gaps.in_claims(matcher, "undecided"))
    found.extend(chain(gaps.in_the_cage(run), *(each.gaps() for each in checks)))
    found.extend([*gaps.in_effects(run, attribution), *gaps.in_streams(matcher)])

    facts = Facts(matcher, attribution, found, criteria.receipts, checks, WHOLE)
    redaction = run.bundle.seal.redaction if run.bundle.seal else None
    before_masking = redaction.rules if redaction else None
    findings = engine.apply(criteria.rules, facts.of, found, run.is_closed, before_masking)

    word: Verdict = "violated"
    failing = SEVERITIES[SEVERITIES.index(criteria.fail_on) :]
    if not any(finding.severity in failing for finding in findings):
        found.extend(gaps.in_claims(matcher, "contradicted"))  # its rule is off or outranked
        word = "inconclusive" if any(gap.matters for gap in found) else "verified"
    result = verification(
        word, findings, found, matcher, facts.actors.has_outlived, facts.tests.suites
    )
    for each in checks:
        result = each.reported(result)
    return Judgement(result, run, matcher, attribution, facts)


def _attributed(matcher: Matcher) -> tuple[Attribution, Gaps]:
    matcher.settle_all()
    attribution, found = Attribution(matcher, allow(matcher)), matcher.run.gaps.copy()
    found.extend([*matcher.gaps, *gaps.in_the_record(matcher)])
    check_last_words(matcher, attribution, found)
    return attribution, found
