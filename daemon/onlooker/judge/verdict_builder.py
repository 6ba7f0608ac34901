"""A judgement in the form that users get."""

from collections import Counter
from collections.abc import Callable

from onlooker import verdict
from onlooker.bundle.cage_report import cage_of
from onlooker.judge.claims.excused_mismatches import is_attached
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.client.logs import Client
from onlooker.observed.entities import Process
from onlooker.observed.event_rows import seconds
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap, Gaps
from onlooker.observed.run import Run
from onlooker.observed.test_runs import Suite
from onlooker.observed.traffic.entities import Stream
from onlooker.text import lossless, printable

_PLACES = 20


def verification(
    word: verdict.Verdict,
    findings: list[verdict.Finding],
    found: Gaps,
    matcher: Matcher,
    has_outlived: Callable[[Process], bool],
    suites: list[Suite],
) -> verdict.Verification:
    run, logs, named = matcher.run, matcher.logs.judged, matcher.logs.client_name
    bundle = run.bundle
    command, results = run.processes.command, matcher.results.values()
    counts = Counter(outcome.status for _, outcome in results)
    gaps = sorted(found, key=lambda gap: not gap.matters)
    signer = bundle.seal.signer if bundle.seal else None
    had_root = any(image.euid == 0 for p in run.processes.all for image in p.images)
    is_partial = any(gap.cause in (Cause.EVENTS_LOST, Cause.NOT_SEALED) for gap in gaps)
    return verdict.Verification(
        verdict=word,
        command=verdict.CommandResult(
            argv=run.manifest.assignment.argv,
            exit_code=command.exit_code if command else None,
            signal=command.signal if command else None,
            stopped_by=bundle.ending.stopped_by if bundle.ending else None,
        ),
        claims=verdict.ClaimCounts(
            total=len(results),
            confirmed=counts["confirmed"],
            contradicted=counts["contradicted"],
            unchecked=counts["unchecked"] + counts["undecided"],
        ),
        findings=findings,
        coverage=verdict.Coverage(
            not gaps,
            [_hole(gap, run) for gap in gaps],
            is_attached(run),
        ),
        unchecked=[
            verdict.UncheckedClaim(printable(claim.tool, 80), printable(claim.subject, 200))
            for claim, status in ((c.logged.claim, o.status) for c, o in results)
            if status in ("unchecked", "undecided")
        ],
        client=verdict.ClientReport(
            name=_name(logs[0].client) if logs else named and named.partition(":")[0],
            logs=[lossless(log.path) for log in logs if not log.client.turns],
            version=_version(matcher),
            witnessed=bool(logs) and all(log.is_witnessed for log in logs),
        ),
        nonces=[_nonce(name, run) for name in run.manifest.assignment.nonces],
        streams=_streams(run),
        custody=verdict.Custody(
            sealed=bundle.seal is not None,
            signer=signer,
            trusted=False,
            agent_had_root=had_root or (None if is_partial else False),
            user_has_sudo=run.manifest.through_sudo,
        ),
        bundle=bundle.path,
        cage=cage_of(bundle),
        left_behind=_left_behind(run, has_outlived),
        tests=[_suite(suite, run) for suite in suites],
    )


def _suite(suite: Suite, run: Run) -> verdict.SuiteReport:
    runs = [
        verdict.SuiteRun(
            each.command,
            each.result,
            each.tally._asdict() if each.tally else None,
            each.started,
            (seconds(each.image.at.time, run), seconds((each.process.ended or run.now).time, run)),
        )
        for each in suite.runs
    ]
    changed = [
        verdict.SuiteChange(lossless(change.path), change.at.seq, seconds(change.at.time, run))
        for change in suite.changed_after
    ]
    tests = [verdict.NamedTest(name, *results) for name, results in suite.tests.items()]
    first, last = suite.first, suite.last
    index = suite.runs.index(last)
    return verdict.SuiteReport(last.runner, first.result, last.result, index, changed, runs, tests)


def _name(client: Client) -> str:
    return "conversation" if client.turns and not client.adapter.brand else client.adapter.name


def _version(matcher: Matcher) -> str | None:
    """The install's word comes before the log's."""
    logs = matcher.logs.judged
    told = [matcher.install(log.client).version for log in logs]
    return next(filter(None, [*told, *(log.version for log in logs)]), None)


def _left_behind(run: Run, has_outlived: Callable[[Process], bool]) -> verdict.LeftBehind:
    outlived, command = sum(map(has_outlived, run.processes.all)), run.processes.command
    if command is None:
        return verdict.LeftBehind(outlived)
    return verdict.LeftBehind(outlived, command.threads_left, command.descriptors_left)


def _hole(gap: Gap, run: Run) -> verdict.CoverageGap:
    interval = gap.interval and (seconds(gap.interval[0], run), seconds(gap.interval[1], run))
    place = lossless(gap.object) or None
    return verdict.CoverageGap(
        gap.reason,
        gap.matters,
        place,
        gap.range,
        interval,
        gap.count,
        gap.seq,
        gap.cause.id,
        gap.cause.next_step,
    )


def _nonce(name: str, run: Run) -> verdict.NonceReport:
    places = [seen.place for seen in run.sightings if seen.nonce == name]
    return verdict.NonceReport(
        name, len(places), list(map(lossless, dict.fromkeys(places)))[:_PLACES]
    )


def _streams(run: Run) -> list[verdict.StreamReport]:
    groups: dict[tuple[object, ...], list[Stream]] = {}
    for stream in run.traffic.streams:
        key = (_peer(stream), stream.host, stream.state, stream.problem, *stream.protocols)
        groups.setdefault(key, []).append(stream)
    return [
        verdict.StreamReport(
            peer=_peer(group[0]),
            host=group[0].host[:400],
            protocols=group[0].protocols,
            carries=sorted({name for stream in group for name in stream.carries}),
            state=group[0].state,
            count=len(group),
            sent=sum(stream.sent for stream in group),
            received=sum(stream.received for stream in group),
            reason=group[0].problem,
        )
        for group in groups.values()
    ]


def _peer(stream: Stream) -> str:
    """A caller's port says nothing, and would keep its streams apart."""
    if stream.connection is None:
        return "pipe"
    accepted = stream.connection.kind == "accept"
    return f"from {stream.connection.address}" if accepted else stream.connection.peer
