"""The gaps that judging finds, beside those of the record itself."""

from collections.abc import Iterator

from onlooker import clients
from onlooker.bundle.cage_report import cage_of
from onlooker.clients.claims import Prompt
from onlooker.judge.attribution import Attribution
from onlooker.judge.claims import prompts
from onlooker.judge.claims.excused_mismatches import early_end, is_attached
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.claims.outcomes import Status
from onlooker.observed.entities import Process
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run
from onlooker.protocols.json_documents import parsed
from onlooker.text import abridged, command_line, counted, printable, raw

_NOT_JSON = "line {} of the log is not JSON (each record needs one line, as `jq -c` gives)"
_PARTIAL = "the processes were running already, so the verdict covers only the time from the attach"


def in_the_record(matcher: Matcher) -> Iterator[Gap]:
    """Those that are known before effects are attributed."""
    run, ending = matcher.run, matcher.run.bundle.ending
    if is_attached(run):
        yield Gap(Cause.ATTACHED_LATE, _PARTIAL, matters=False)
    if (how := early_end(run, matcher.logs)) and not (ending and ending.stopped_by):
        yield Gap(Cause.CUT_SHORT, how)
    if matcher.logs.client_name != clients.NONE:
        yield from _in_logs(matcher)


def in_the_cage(run: Run) -> Iterator[Gap]:
    report = cage_of(run.bundle)
    for option in report.usage.lifted if report else ():
        reason = "a limit of the cage was changed during the run"
        yield Gap(Cause.CAGE_CHANGED, reason, option.encode())


def in_streams(matcher: Matcher) -> Iterator[Gap]:
    for stream in (stream for stream in matcher.run.traffic.streams if stream.is_unreadable):
        cause, reason = Cause.UNDECODED_STREAM, f"a stream is undecoded: {stream.problem}"
        if stream.state == "opaque":
            cause, reason = Cause.OPAQUE_TLS, f"a TLS stream is opaque: {stream.problem}"
        # A client's broken MCP or model stream may hold calls that its log leaves out.
        matters = bool(stream.carries) and stream.process in matcher.logs.clients
        yield Gap(cause, reason, raw(stream.name[:400]), matters=matters, seq=stream.at.seq)


def _in_logs(matcher: Matcher) -> Iterator[Gap]:
    run, found, results = matcher.run, matcher.logs, matcher.results.values()
    logs, named = found.judged, found.named
    for path in found.unread_stores:
        reason = "this run's part of the client's store is not in the bundle"
        yield Gap(Cause.LOG_INCOMPLETE, reason, path)
    if not logs and not found.unread_stores:
        reason = "no log was found, and no conversation with a model outside the agent"
        if named and named.data is not None:
            reason += f": {_why_unread(named.as_utf8())}"
        elif found.misshapen:
            reason += ": this one does not begin with a whole record on one line"
        yield Gap(Cause.NO_LOG, reason, named.path if named else found.misshapen)
    elif logs and not results:
        reason = "the log is empty or of an unknown shape"
        if named and named.data and not logs[0].node:
            reason += f": {_why_unread(named.as_utf8())}"
        yield Gap(Cause.NO_LOG, reason, logs[0].path)
    for log in logs:
        if log.torn_line.lstrip().startswith(b"{") and not early_end(run, found):
            place = f"{counted(len(log.torn_line), 'byte')} into line {log.lines + 1:,}"
            yield Gap(Cause.LOG_INCOMPLETE, f"the log breaks off {place}", log.path)
        if log.missing_bytes:
            yield Gap(Cause.LOG_INCOMPLETE, "part of the log is not in the record", log.path)
        # Standard output may be shared with warnings, which are no part of the log.
        if log.bad_lines and (log.is_stored or not log.node):
            reason = _NOT_JSON.format(log.bad_lines[0])
            yield Gap(Cause.LOG_INCOMPLETE, reason, log.path)
    assignment = run.manifest.assignment
    if (
        results
        and assignment.brief
        and not any(isinstance(c.logged.claim, Prompt) for c, _ in results)
    ):
        brief, client = raw(assignment.brief).strip(), logs[0].client
        given = (*client.image.argv, prompts.received(client, run.versions))
        if any(log.from_store or log.node not in (None, client.image.stdout) for log in logs):
            yield Gap(Cause.NO_PROMPT, "the stored log has no prompt", logs[0].path)
        elif assignment.brief_via != "file" and not any(brief in part for part in given):
            reason = "the log has no prompt, and the client was not seen to get the brief"
            yield Gap(Cause.NO_PROMPT, reason)


def _why_unread(log: bytes) -> str:
    """Why no adapter took it for its own."""
    if not (rest := log.lstrip()):
        return "the log is empty"
    if b"\0" in (first := rest.partition(b"\n")[0]):
        return "the log holds NUL bytes: save it as UTF-8 text"
    if (record := parsed(first)) is None:
        return _NOT_JSON.format(log.count(b"\n", 0, len(log) - len(rest)) + 1)
    if isinstance(record, list):
        return "the log is a JSON array (each record needs one line, as `jq -c '.[]'` gives)"
    return "the log is of no known client's shape (--client names one)"


def in_claims(matcher: Matcher, status: Status) -> Iterator[Gap]:
    cause = Cause.CLAIM_UNDECIDED if status == "undecided" else Cause.CLAIM_CONTRADICTED
    for case, outcome in matcher.results.values():
        if outcome.status == status:
            claim = case.logged.claim
            told = f"the {case.logged.log.source} reports {printable(claim.tool, 80)}"
            reason = f"{told}, and {outcome.fact}"
            yield Gap(cause, reason, raw(claim.subject[:400]), seq=next(iter(outcome.events), None))


def in_effects(run: Run, attribution: Attribution) -> Iterator[Gap]:
    for process, role in attribution.roles.items():
        if role.first is process and attribution.of_process(process) == "uncertain":
            if _is_idle(process, run):
                continue
            image = next(iter(attribution.programs(process)), None)
            reason = "it is unclear whether a tool call accounts for a process"
            name = abridged(command_line(image.argv), 200) if image else f"pid {process.pid}"
            yield Gap(Cause.UNATTRIBUTED, reason, raw(name), seq=process.born.seq)
    for change in run.files.changes:
        if (
            attribution.roles[change.process].disclosure != "uncertain"
            and attribution.of_change(change) == "uncertain"
        ):
            reason = "it is unclear whether a tool call accounts for a change"
            yield Gap(Cause.UNATTRIBUTED, reason, change.path, seq=change.at.seq)
    for connection in run.connections.all:
        if attribution.of_connection(connection) == "uncertain":
            reason = "it is unclear whether a tool call accounts for a connection"
            peer = raw(attribution.peer_name(connection))
            yield Gap(Cause.UNATTRIBUTED, reason, peer, seq=connection.at.seq)
    for made in run.traffic.calls.made:
        if attribution.of_call(made) == "uncertain":
            reason = "it is unclear whether a tool call accounts for an MCP call"
            yield Gap(Cause.UNATTRIBUTED, reason, raw(made.call.name[:200]), seq=made.asked.seq)


def _is_idle(process: Process, run: Run) -> bool:
    """Whether it came from outside the run and changed nothing, as a container's `sleep` does."""
    if process.parent:
        return False
    actors = {change.process for change in run.files.changes}
    actors |= {connection.process for connection in run.connections.all}
    actors |= {action.process for action in run.actions}
    return all(actor.lineage()[-1] is not process for actor in actors)
