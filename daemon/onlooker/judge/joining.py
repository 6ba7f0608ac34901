"""Runs that the recorder joined: attached to when under way, or entered by several programs."""

from collections.abc import Iterator

from onlooker.evidence.marks import marks_of
from onlooker.facts.causes import Cause
from onlooker.facts.gaps import Gap
from onlooker.facts.ledger import Facts
from onlooker.facts.model import END, Process
from onlooker.judge.attribution import Doubt
from onlooker.judge.matching import Matcher
from onlooker.judge.outcomes import Outcome

_TOO_EARLY = "it may have begun before the recording was attached"
_PARTIAL = "the processes were running already, so the verdict covers only the time from the attach"


def is_attached(facts: Facts) -> bool:
    return any(mark.kind == "attached" for mark in marks_of(facts.batches.evidence))


def allow_for_the_start(facts: Facts, matcher: Matcher) -> Iterator[Doubt]:
    """Until a claim is confirmed, the log may speak of calls that began before the record does,
    and the record may show calls that were logged before it.
    """
    if not is_attached(facts):
        return
    outcomes = matcher.results.values()
    confirmed = (case for case, outcome in outcomes if outcome.status == "confirmed")
    in_step = min((case.logged.at.seq for case in confirmed), default=END)
    for key, (case, outcome) in matcher.results.items():
        is_early = case.logged.at.seq <= in_step or not case.floor
        if outcome.status == "contradicted" and is_early:
            matcher.results[key] = (case, Outcome("undecided", fact=_TOO_EARLY))
    facts.gaps.add(Gap(Cause.ATTACHED_LATE, _PARTIAL, matters=False))
    yield Doubt(_TOO_EARLY, until=in_step)


def is_idle(process: Process, facts: Facts) -> bool:
    """Whether it came from outside the run and changed nothing, as a container's `sleep` does."""
    if process.parent:
        return False
    actors = {change.process for change in facts.files.changes}
    actors |= {connection.process for connection in facts.connections.all}
    actors |= {action.process for action in facts.actions}
    return all(actor.lineage()[-1] is not process for actor in actors)
