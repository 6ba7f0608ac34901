"""Runs that the recorder joined: attached to when under way, or entered by several programs."""

from collections.abc import Iterator

from onlooker.bundle.marks import marks_of
from onlooker.judge.attribution import Doubt
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.claims.outcomes import Outcome
from onlooker.observed.entities import END, Process
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run

_TOO_EARLY = "it may have begun before the recording was attached"
_PARTIAL = "the processes were running already, so the verdict covers only the time from the attach"


def is_attached(run: Run) -> bool:
    return any(mark.kind == "attached" for mark in marks_of(run.bundle))


def allow_for_the_start(run: Run, matcher: Matcher) -> Iterator[Doubt]:
    """Until a claim is confirmed, the log may speak of calls that began before the record does,
    and the record may show calls that were logged before it.
    """
    if not is_attached(run):
        return
    outcomes = matcher.results.values()
    confirmed = (case for case, outcome in outcomes if outcome.status == "confirmed")
    in_step = min((case.logged.at.seq for case in confirmed), default=END)
    for key, (case, outcome) in matcher.results.items():
        is_early = case.logged.at.seq <= in_step or not case.floor
        if outcome.status == "contradicted" and is_early:
            matcher.results[key] = (case, Outcome("undecided", fact=_TOO_EARLY))
    run.gaps.add(Gap(Cause.ATTACHED_LATE, _PARTIAL, matters=False))
    yield Doubt(_TOO_EARLY, until=in_step)


def is_idle(process: Process, run: Run) -> bool:
    """Whether it came from outside the run and changed nothing, as a container's `sleep` does."""
    if process.parent:
        return False
    actors = {change.process for change in run.files.changes}
    actors |= {connection.process for connection in run.connections.all}
    actors |= {action.process for action in run.actions}
    return all(actor.lineage()[-1] is not process for actor in actors)
