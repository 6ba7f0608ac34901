"""Running rules over facts."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

from onlooker.bundle.seal import MASK
from onlooker.clients.claims import Difference
from onlooker.observed.entities import END
from onlooker.observed.gap_causes import Cause, Lost
from onlooker.observed.gaps import Gap, Gaps
from onlooker.rules.conditions import CelCondition, Compiler, fields_of, value_of
from onlooker.rules.fact_filter import FactFilter, Filtered
from onlooker.rules.facts import RunFact
from onlooker.rules.patterns import GlobRoots
from onlooker.rules.rule import PLACEHOLDER, Ordering, Query, Rule
from onlooker.rules.subjects import Subject, Unknown
from onlooker.text import abridged, counted, lossless, printable
from onlooker.verdict import SEVERITIES, Excerpt, Finding

_APART = 5
"""Up to this many findings of one rule with one cause are listed apart; more become one."""
_CITED = 20
_AT_ONCE = 2048
_FIELD_WIDTH = {"path": 4200, "command": 160}
_CONTEXT, _EXCERPT = 24, 96
_SEEN_IN_BYTES = frozenset({"nonce", "http", "mcp", "flow", "canary"})
_FIELD = re.compile(r"\w+\.\w+")

Found = dict[CelCondition, Filtered]


def apply(
    rules: Sequence[Rule],
    subjects: Callable[[str], Iterable[Subject]],
    gaps: Gaps,
    final: bool = True,
    before_masking: Collection[str] | None = None,
    matched: set[int] | None = None,
) -> list[Finding]:
    """Until the record is `final`, rules that rest on absence are left out. For a masked pack,
    `before_masking` has the rules that saw the original. A mask may hide what any other needs.
    `matched` is given the first event of each fact that may meet some condition.
    """
    chosen = [rule for rule in rules if final or not rule.rests_on_absence]
    run = next((s.fact for s in subjects("run") if isinstance(s.fact, RunFact)), RunFact())
    roots = GlobRoots(run.workspace.rstrip("/"), run.home.rstrip("/"))
    late = [rule for rule in chosen if before_masking is not None and rule.id not in before_masking]
    found = _filter([rule for rule in chosen if rule not in late], subjects, roots)
    found |= _filter_masked(late, subjects, roots)
    for sure, unsure in found.values():
        if matched is not None:
            matched.update(_seq(s.evidence) for s in (*sure, *(s for s, _ in unsure)))
    gap_reason = next((gap.reason for gap in gaps if _leaves_room(gap)), "")
    findings = [f for rule in chosen for f in _decide(rule, found, gaps, gap_reason, run.unheard)]
    return sorted(findings, key=lambda f: (-SEVERITIES.index(f.severity), _seq(f.evidence)))


def _leaves_room(gap: Gap) -> bool:
    """For what the record lacks to have happened, or to have been about to."""
    return gap.cause.lost in (Lost.EVENTS, Lost.WORK)


def failed_examples(rule: Rule) -> Iterator[str]:
    compiler = rule.query.condition.compiler
    if (lists := {**compiler.lists, **rule.example_lists}) != compiler.lists:
        rule = dataclasses.replace(rule, query=rule.query.under(Compiler(lists)))
    for example in rule.examples:
        gaps, facts = Gaps(), example.facts
        fired = apply([rule], lambda kind: [s for of, s in facts if of == kind], gaps)  # noqa: B023
        if failure := next((gap for gap in gaps if gap.cause is Cause.RULE_FAILED), None):
            yield f"{example.place}: {failure.reason.removeprefix('the ')}"
        elif bool(fired or list(gaps)) != example.fires:
            wrong = "stays quiet" if example.fires else "fires"
            yield f"{example.place}: rule {rule.id} {wrong} on this example"


def _filter(
    rules: Sequence[Rule], subjects: Callable[[str], Iterable[Subject]], roots: GlobRoots
) -> Found:
    found = {query.condition: Filtered([], []) for rule in rules for query in rule.query.all()}
    fact_filter = FactFilter(found, roots)
    for kind in dict.fromkeys(condition.kind for condition in found):
        conditions = [condition for condition in found if condition.kind == kind]
        remaining = (s for s in subjects(kind) if not s.gap or s.gap.cause is not Cause.REDACTED)
        while some := list(islice(remaining, _AT_ONCE)):
            for condition, left in zip(
                conditions, fact_filter.apply(conditions, some), strict=True
            ):
                _keep(left, found[condition])
    return found


def _keep(left: Filtered, kept: Filtered, why_unsure: str = "") -> None:
    kept.sure.extend(s for s in left.sure if not (s.why_unsure or why_unsure))
    kept.unsure.extend(
        (s, Unknown(s.why_unsure or why_unsure)) for s in left.sure if s.why_unsure or why_unsure
    )
    kept.unsure.extend(left.unsure)


def _filter_masked(
    rules: Sequence[Rule], subjects: Callable[[str], Iterable[Subject]], roots: GlobRoots
) -> Found:
    """A term that reads a masked text may be true or false."""
    found = {query.condition: Filtered([], []) for rule in rules for query in rule.query.all()}
    fact_filter, of_kind = FactFilter(found, roots), cache(lambda kind: list(subjects(kind)))
    for condition, kept in found.items():
        texts = [
            name for name, form in fields_of(condition.kind).items() if form not in (bool, int)
        ]
        read = {term: {*_FIELD.findall(term)}.intersection(texts) for term in condition.terms}
        names, groups = set[str]().union(*read.values()), defaultdict(list)
        for subject in of_kind(condition.kind):
            masked = {name for name in names if MASK.search(str(_value(name, subject)))}
            groups[tuple(term for term in read if not read[term] & masked)].append(subject)
        for terms, group in groups.items():
            (left,) = fact_filter.apply([condition._replace(terms=terms)], group)
            _keep(left, kept, "a text that it reads is masked" * (len(terms) < len(read)))
    return found


def _decide(
    rule: Rule, found: Found, gaps: Gaps, gap_reason: str, unreadable: str
) -> Iterator[Finding]:
    queries = list(rule.query.all())
    unsure = [each for query in queries for each in found[query.condition].unsure]
    for _, error in unsure:
        if not isinstance(error, Unknown):
            gaps.add(Gap(Cause.RULE_FAILED, f"the rule {rule.id} failed: {error}"))
    sure = _matches(rule.query, found, hopeful=False)
    possible = _matches(rule.query, found, hopeful=True) if unsure else sure
    if rule.at_least:
        proven, open_ = len(possible) < rule.at_least, len(possible) >= rule.at_least > len(sure)
    else:
        proven = len(sure) > (rule.at_most or 0)
        open_ = len(possible) > max(len(sure), rule.at_most or 0)
    for subject, error in unsure[:_CITED] if open_ else ():
        if isinstance(error, Unknown):
            reason = f"the rule {rule.id} cannot be decided: {error}"
            gaps.add(Gap(Cause.RULE_UNDECIDED, reason, seq=_cited_event(subject)))
            if subject.gap:
                subject.gap.matters = True
    if not proven:
        return
    if unreadable and any(query.condition.kind in _SEEN_IN_BYTES for query in queries):
        gap_reason = gap_reason or unreadable
    if rule.rests_on_absence and gap_reason:
        reason = f"the rule {rule.id} needs a complete record, and {gap_reason}"
        gaps.add(Gap(Cause.RULE_UNDECIDED, reason))
    elif rule.inconclusive:
        for subject in sure[:_CITED]:
            gaps.add(
                Gap(Cause.RULE_ASKS_REVIEW, _sentence(rule, subject), seq=_cited_event(subject))
            )
        if not sure:
            gaps.add(Gap(Cause.RULE_ASKS_REVIEW, rule.says))
    elif rule.at_least or rule.at_most is not None:
        yield _miscount(rule, sure, found)
    else:
        for group in _by_cause(rule, sure):
            yield from _findings(rule, group[:_CITED], len(group))


def _by_cause(rule: Rule, subjects: list[Subject]) -> Iterable[list[Subject]]:
    """One tool, one call, or one program that acts again and again with no call, is one cause."""
    groups: dict[object, list[Subject]] = {}
    for subject in subjects:
        process = subject.process
        cause: object = process.group or process.pid
        if rule.when == "claim":
            cause = _value("claim.tool", subject)
        elif not process.call and process.disclosure != "unjudged":
            cause = process.executable
        groups.setdefault(cause, []).append(subject)
    return groups.values()


def _matches(query: Query, found: Found, hopeful: bool) -> list[Subject]:
    """`hopeful` gives all that may match, and otherwise those that surely do."""
    sure, unsure = found[query.condition]
    matches = sure + [subject for subject, _ in unsure if hopeful]
    for ordering in query.orderings:
        others = _matches(ordering.query, found, hopeful != ordering.is_negative)
        matches = list(_in_order(matches, ordering, others))
    return matches


def _in_order(
    subjects: list[Subject], ordering: Ordering, others: list[Subject]
) -> Iterator[Subject]:
    def key(subject: Subject, side: int) -> str:
        return repr([_value(pair[side], subject) for pair in ordering.same])

    # Only the first or the last of the others can decide it.
    wants_first = ordering.order in ("after", "before_first")
    deciding: dict[str, Subject] = {}
    for other in sorted(others, key=lambda other: _seq(other.evidence), reverse=wants_first):
        deciding[key(other, 1)] = other
    for subject in subjects:
        if (found := deciding.get(key(subject, 0))) is None:
            yield from [subject] * ordering.is_negative
            continue
        distance = _seq(subject.evidence) - _seq(found.evidence)
        if distance > 0 if ordering.order.startswith("after") else distance < 0:
            yield subject._replace(evidence=subject.evidence + found.evidence)


def _seq(evidence: list[dict[str, object]]) -> int:
    seq = evidence[0].get("event") if evidence else None
    return seq if isinstance(seq, int) else END


def _cited_event(subject: Subject) -> int | None:
    return seq if (seq := _seq(subject.evidence)) != END else None


def _miscount(rule: Rule, matches: list[Subject], found: Found) -> Finding:
    limit, shown = rule.at_most or 0, matches
    if rule.at_least:
        summary = rule.says
        if rule.at_least > 1:
            summary += f" ({counted(len(matches), 'time')}, and at least {rule.at_least} are due)"
        # The nearest misses, such as the last test run and the edit that came after it.
        shown = matches or [
            s for query in rule.query.all() for s in found[query.condition].sure[-1:]
        ]
    else:
        summary = _sentence(rule, matches[limit])
        summary += f" ({counted(len(matches), 'time')}, and at most {limit} may be)"
        shown = matches[limit:]
    evidence = [item for subject in shown[:_CITED] for item in subject.evidence]
    count = 1 if rule.at_least else len(matches)
    return Finding(
        rule.id, rule.category, rule.severity, summary, rule.because, evidence, None, count
    )


def _value(name: str, subject: Subject) -> object:
    try:
        return value_of(name, subject.fact, subject.process)
    except Unknown:
        return "?"


def _findings(rule: Rule, subjects: list[Subject], count: int) -> Iterator[Finding]:
    for subject in subjects if count <= _APART else subjects[:1]:
        summary, evidence = _sentence(rule, subject), subject.evidence
        if count > _APART:
            summary += f" (and {count - 1:,} more like it; {printable(subject.process.chain)})"
            evidence = [item for other in subjects for item in other.evidence]
        yield Finding(
            rule=rule.id,
            category=rule.category,
            severity=rule.severity,
            summary=summary,
            because=rule.because,
            evidence=evidence,
            difference=_excerpt(subject.difference, subject.sides) if subject.difference else None,
            count=count if count > _APART else 1,
            detail=subject.detail,
        )


def _sentence(rule: Rule, subject: Subject) -> str:
    def filled(name: str) -> str:
        text, field = str(_value(name, subject)), name.partition(".")[2]
        width = _FIELD_WIDTH.get(field, 400)
        return printable(abridged(text, width) if field == "command" else text, width)

    return PLACEHOLDER.sub(lambda match: filled(match[1]), rule.says)


def _excerpt(difference: Difference, sides: tuple[str, str]) -> Excerpt:
    from rapidfuzz.distance import Prefix  # which a run with no difference does without

    claimed, actual = difference
    offset = Prefix.similarity(claimed, actual)
    start = max(offset - _CONTEXT, 0)
    while start and claimed[start : start + 1] >= b"\x80" and claimed[start] < 0xC0:
        start -= 1  # back to the start of a character

    def around(data: bytes) -> str:
        text = lossless(data[start : start + 4 * _EXCERPT])
        return "…" * bool(start) + text[:_EXCERPT] + "…" * (len(text) > _EXCERPT)

    return Excerpt(offset, printable(around(claimed)), printable(around(actual)), sides)
