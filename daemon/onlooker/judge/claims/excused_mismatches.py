"""Where an honest log may be wrong or silent: events were lost, the run was stopped or joined
late, or a hook rewrote a call. A contradiction there is undecided, and so is an unexplained effect.
"""

from collections.abc import Callable, Iterator
from functools import cache

from onlooker.bundle.phases_and_freezes import marks_of
from onlooker.clients.claims import McpClaim, UnknownCall
from onlooker.judge.claims import hooks
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.claims.outcomes import Case, Outcome
from onlooker.judge.client.logs import Logs
from onlooker.observed.entities import END
from onlooker.observed.run import Run

OUTSIDE_THE_RECORD = "it may have happened in a part of the run that is not in the record"
_ALWAYS = range(END + 1)
_AFTER_A_SIGNAL = (129, 130, 143)
"""What a program exits with once it has tidied up after SIGHUP, SIGINT or SIGTERM."""
_ON_ABSENCE = (
    "never-happened",
    "out-of-order",
    "never-answered",
    "never-asked",
    "never-said",
    "never-sent",
    "listed-nothing",
    "omitted",
)
_IN_HASTE = ("had-effects", "status-differs", "output-differs", "omitted")
_ON_ALL_BYTES = (
    "content-differs", "arguments-differ", "result-differs", "asked-otherwise", "result-altered",
    "page-differs",
)  # fmt: skip


def allow(matcher: Matcher) -> list[range]:
    """Withdraw such contradictions. Returns the events about which the log may be silent."""
    _for_missing_record(matcher)
    _for_last_turn(matcher)
    return [*_for_hooks(matcher), *_silences(matcher), *_for_late_start(matcher)]


def is_attached(run: Run) -> bool:
    return any(mark.kind == "attached" for mark in marks_of(run.bundle))


def early_end(run: Run, logs: Logs) -> str | None:
    """How a client came to stop before its work was done."""
    ending = run.bundle.ending
    for process in logs.clients:
        if ending and process.pid in ending.killed and not ending.stopped_by:
            continue  # a client's daemon, which only outlived its work
        if process.exit_code and (process.signal or process.exit_code in _AFTER_A_SIGNAL):
            return f"the client was ended by signal {process.exit_code - 128}"
    if not logs.clients and (command := run.processes.command) and command.signal:
        return f"the command was ended by signal {command.signal}"
    return None


def _withdraw(matcher: Matcher, excuse: Callable[[Case, Outcome], str | None]) -> list[Case]:
    withdrawn = []
    for key, (case, outcome) in matcher.results.items():
        if outcome.status == "contradicted" and (why := excuse(case, outcome)):
            matcher.results[key] = (case, Outcome("undecided", fact=why))
            withdrawn.append(case)
    return withdrawn


def _last_turn(matcher: Matcher) -> int:
    return max((case.floor for case, _ in matcher.results.values()), default=0)


def _for_missing_record(matcher: Matcher) -> None:
    """A contradiction that rests on absence needs a whole record."""
    run, lacks_events = matcher.run, matcher.run.lacks_events

    def excuse(case: Case, outcome: Outcome) -> str | None:
        if outcome.problem not in _ON_ABSENCE + (_ON_ALL_BYTES if run.losses else ()):
            return None
        if lacks_events:
            return OUTSIDE_THE_RECORD
        claim = case.logged.claim
        return matcher.mcp.doubt(claim, case) if isinstance(claim, McpClaim) else None

    _withdraw(matcher, excuse)


def _for_last_turn(matcher: Matcher) -> None:
    """A client that is being stopped logs its last calls in haste, as failed or refused."""
    ending, last = matcher.run.bundle.ending, _last_turn(matcher)

    def excuse(case: Case, outcome: Outcome) -> str | None:
        return "it was cut short" if outcome.problem in _IN_HASTE and case.floor == last else None

    was_stopped = ending and ending.stopped_by in ("signal", "timeout")
    if was_stopped or early_end(matcher.run, matcher.logs):
        _withdraw(matcher, excuse)


def _for_hooks(matcher: Matcher) -> Iterator[range]:
    starts = cache(lambda c: list(hooks.rewritings(c, matcher.install(c), matcher.run.versions)))

    def excuse(case: Case, outcome: Outcome) -> str | None:
        is_rewritten = any(case.floor < seq < case.logged.at.seq for seq in starts(case.client))
        return "a hook rewrote it" if is_rewritten else None

    return map(_span, _withdraw(matcher, excuse))


def _span(case: Case) -> range:
    return range(case.floor, case.logged.at.seq + 1)


def _silences(matcher: Matcher) -> Iterator[range]:
    run, logs, results = matcher.run, matcher.logs.judged, matcher.results.values()
    if matcher.logs.unread_stores or any(log.missing_bytes or log.lost_call for log in logs):
        yield _ALWAYS
    agents = [log.client.process for log in logs if log.client.turns]
    unread = (stream.process for stream in run.traffic.streams if stream.is_unreadable)
    if agents and (run.lacks_events or any(process in agents for process in unread)):
        yield _ALWAYS  # a part of the conversation may be missing
    if run.lacks_events:
        # A lost rename or exec leaves effects unmatched, and a lost write may be the log's.
        last_loss = run.losses[-1].until if run.losses else 0
        undecided = any(outcome.status == "undecided" for _, outcome in results)
        if undecided or any(log.last.time < last_loss or log.bad_lines for log in logs):
            yield _ALWAYS
    was_stopped = ending.stopped_by if (ending := run.bundle.ending) else run.is_closed
    is_torn = any(log.client.adapter.may_hide_call(log.torn_line) for log in logs)
    if was_stopped or is_torn or early_end(run, matcher.logs):
        yield _ALWAYS[_last_turn(matcher) :]
    for case, _ in results:
        if isinstance(claim := case.logged.claim, UnknownCall) and not case.client.turns:
            yield _ALWAYS if claim.whole_run else _span(case)


def _for_late_start(matcher: Matcher) -> Iterator[range]:
    """Until a claim is confirmed, the log may speak of calls that began before the record does,
    and the record may show calls that were logged before it.
    """
    if not is_attached(matcher.run):
        return
    results = matcher.results.values()
    in_step = min((c.logged.at.seq for c, o in results if o.status == "confirmed"), default=END)

    def excuse(case: Case, outcome: Outcome) -> str | None:
        is_early = case.logged.at.seq <= in_step or not case.floor
        return "it may have begun before the recording was attached" if is_early else None

    _withdraw(matcher, excuse)
    yield range(in_step + 1)
