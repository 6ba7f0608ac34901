"""The whole judgement of one run. It is fed the record piece by piece, live or afterwards."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onlooker import clients, verdict
from onlooker.bundle.batches import Batch, Batches
from onlooker.bundle.cage_report import cage_of
from onlooker.bundle.frames import Loss
from onlooker.clients.claims import Prompt
from onlooker.judge import attached_runs, verdict_parts
from onlooker.judge.attribution import Attribution, Doubt
from onlooker.judge.claims import prompts, unreceived_nonces
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.claims.outcomes import Status
from onlooker.judge.client import log_forms
from onlooker.judge.client.logs import LogWatch, Tampering
from onlooker.judge.facts import cage
from onlooker.judge.facts.builder import Presenter
from onlooker.judge.facts.followed_bytes import Tracer
from onlooker.judge.facts.traffic import WireSubjects
from onlooker.judge.go_checks import GoChecks
from onlooker.judge.last_words import check_last_words
from onlooker.judge.mcp.receipts import ReceiptPolicy, Receipts
from onlooker.judge.mcp.server_effects import Servers
from onlooker.observed.end_of_run import close
from onlooker.observed.files.versions import FileVersions
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run
from onlooker.observed.traffic.connections import Tap
from onlooker.observed.traffic.decoder import Traffic
from onlooker.rules import engine
from onlooker.rules.facts import Subject
from onlooker.rules.packs import Rule
from onlooker.text import abridged, command_line, lossless, printable, raw

_AFTER_A_SIGNAL = (129, 130, 143)
"""What a program exits with once it has tidied up after SIGHUP, SIGINT or SIGTERM."""


class NamedLog(NamedTuple):
    path: bytes
    data: bytes | None
    """What the file holds, if it could be read."""


class Dossier(NamedTuple):
    """What a verdict was reached from, for the views."""

    run: Run
    versions: FileVersions
    traffic: Traffic
    matcher: Matcher
    attribution: Attribution


class Trial:
    dossier: Dossier
    """Set by `conclude`."""
    final = True
    """False while the run goes on, when no rule can rest on absence."""

    def __init__(
        self,
        batches: Batches,
        rules: Sequence[Rule],
        client: str | None,
        log: NamedLog | None,
        receipts: ReceiptPolicy,
    ) -> None:
        self._bundle, self._rules, self._client, self._log = batches.bundle, rules, client, log
        self._run = Run(batches)
        self._versions = FileVersions(self._run)
        self._tracer = Tracer(self._run, rules)
        self._watch = LogWatch(self._run, clients.adapters(client), log.path if log else None)
        self._traffic, self._receipts = Traffic(self._run, self._watch.clients), receipts
        self._matcher = Matcher(self._run, self._versions, self._watch, self._traffic)

    def tap(self, tap: Tap) -> None:
        """Have it told of all that the connections decode to."""
        self._traffic.taps.append(tap)

    def feed(self, item: Batch | Loss) -> None:
        self._run.feed(item)
        self._tracer.feed(item)
        if self._log is None or self._log.data is None:  # else the log to judge is not known yet
            self._matcher.advance(self._run.now.time)

    @property
    def traffic(self) -> Traffic:
        return self._traffic

    def adopt(self, log: NamedLog) -> None:
        """Judge this log, and any others that are adopted, in place of those in the record."""
        self._watch.adopt(log.path, log.data or b"")

    def conclude(self, fail_on: str = "high") -> verdict.Verification:
        run, matcher = self._run, self._matcher
        self._watch.read_documents(self._versions)
        self._take_named_log()
        tampering = self._watch.finish()
        self._traffic.finish()
        matcher.finish()
        close(run, self._versions)
        matcher.withdraw_doubtful(record_is_whole=not any(gap.hides_events for gap in run.gaps))
        ending = self._bundle.ending
        if self._ended_early() or (ending and ending.stopped_by in ("signal", "timeout")):
            matcher.withdraw_last_turn()
        doubts = [Doubt("a hook", *stretch) for stretch in matcher.withdraw_rewritten()]
        doubts += [*self._doubts(), *attached_runs.allow_for_the_start(run, matcher)]
        attribution = Attribution(run, self._versions, self._watch, matcher, self._traffic, doubts)
        check_last_words(run, self._versions, self._traffic, matcher, attribution)
        self.dossier = Dossier(run, self._versions, self._traffic, matcher, attribution)
        self._go = GoChecks(run, self._versions)
        undecided = [*self._claim_gaps("undecided"), *cage.gaps(run), *self._go.gaps()]
        for gap in [
            *self._cut_short(),
            *self._log_gaps(),
            *undecided,
            *self._uncertain_effects(attribution),
        ]:
            run.gaps.add(gap)
        for gap, stream in self._traffic.gaps():
            # A client's broken MCP or model stream may hold calls that its log leaves out.
            gap.matters = bool(stream.carries) and stream.process in self._watch.clients
            run.gaps.add(gap)
        sources = self._sources(attribution, tampering)
        redaction = self._bundle.seal.redaction if self._bundle.seal else None
        applied = redaction.rules if redaction else None
        findings = engine.apply(self._rules, lambda k: sources[k](), run.gaps, self.final, applied)

        failing = verdict.SEVERITIES[verdict.SEVERITIES.index(fail_on) :]
        if any(finding.severity in failing for finding in findings):
            return self._report("violated", findings)
        for gap in self._claim_gaps("contradicted"):  # its rule is switched off or outranked
            run.gaps.add(gap)
        holed = any(gap.matters for gap in run.gaps)
        return self._report("inconclusive" if holed else "verified", findings)

    def _sources(
        self, attribution: Attribution, tampering: list[Tampering]
    ) -> dict[str, Callable[[], Iterator[Subject]]]:
        """The facts of each kind, as rules see them."""
        run, traffic, manifest = self._run, self._traffic, self._run.manifest
        unreceived = unreceived_nonces.unreceived(run, self._watch, traffic)
        presenter = Presenter(*self.dossier, tampering, unreceived, self._tracer)
        self._left_behind = cage.left_behind(run, presenter.has_outlived)
        nonces = {manifest.run_nonce, *manifest.assignment.nonces.values()} - {""}
        servers, receipts = Servers(run, self._versions), Receipts(self._receipts, nonces)
        bookings = self._matcher.bookings
        wire = WireSubjects(traffic, attribution, bookings, servers, receipts, presenter.describe)
        on_the_wire = {"mcp": wire.calls, "tool": wire.tool_changes, "http": wire.requests}
        checks = {"check": lambda: self._go.subjects(presenter.describe)}
        return {**presenter.sources(), **checks, **on_the_wire}

    def _take_named_log(self) -> None:
        """A named log counts as witnessed only if it is what the record saw being written."""
        if self._log is None or self._log.data is None:
            return
        for log in self._watch.judged:
            if log.node and self._versions.content(log.node).read() == self._log.data:
                return
        self._watch.adopt(self._log.path, self._log.data)

    def _doubts(self) -> Iterator[Doubt]:
        """Where the log's silence proves nothing."""
        run, logs = self._run, self._watch.judged
        outcomes = self._matcher.results.values()
        if self._watch.unread_stores:
            yield Doubt("part of the log is in a store")
        if any(log.missing_bytes or log.lost_call for log in logs):
            yield Doubt("part of the log is not in the record")
        if any(gap.hides_events for gap in run.gaps):
            # A lost rename or exec leaves effects unmatched, and a lost write may be the log's.
            undecided = any(outcome.status == "undecided" for _, outcome in outcomes)
            if undecided or any(log.last.time < run.last_loss or log.bad_lines for log in logs):
                yield Doubt("events were lost")
        ending = self._bundle.ending
        torn = any(log.client.adapter.may_hide_call(log.torn_line) for log in logs)
        if self._ended_early() or torn or not ending or ending.stopped_by:
            yield Doubt(
                "the log was cut short", max((case.floor for case, _ in outcomes), default=0)
            )

    def _ended_early(self) -> str | None:
        """How a client came to stop before its work was done."""
        ending, clients_ = self._bundle.ending, self._watch.clients.values()
        for process in (client.process for client in clients_):
            if ending and process.pid in ending.killed and not ending.stopped_by:
                continue  # a client's daemon, which only outlived its work
            if process.exit_code and (process.signal or process.exit_code in _AFTER_A_SIGNAL):
                return f"the client was ended by signal {process.exit_code - 128}"
        if not clients_ and (command := self._run.processes.command) and command.signal:
            return f"the command was ended by signal {command.signal}"
        return None

    def _cut_short(self) -> Iterator[Gap]:
        ending = self._bundle.ending
        if (reason := self._ended_early()) and not (ending and ending.stopped_by):
            yield Gap(Cause.CUT_SHORT, reason)

    def _log_gaps(self) -> Iterator[Gap]:
        if self._client == clients.NONE:
            return
        logs, results = self._watch.judged, self._matcher.results.values()
        for path in self._watch.unread_stores:
            reason = "this run's part of the client's store is not in the bundle"
            yield Gap(Cause.LOG_INCOMPLETE, reason, path)
        if not logs and not self._watch.unread_stores:
            reason = "no log of a known client was found (--client none checks the rules alone)"
            if self._log and self._log.data is not None:
                reason += f": {log_forms.why_unread(self._log.data)}"
            elif self._watch.misshapen:
                reason += ": this one does not begin with a whole record on one line"
            yield Gap(Cause.NO_LOG, reason, self._log.path if self._log else self._watch.misshapen)
        elif logs and not results:
            yield Gap(Cause.NO_LOG, "the log is empty or of an unknown shape", logs[0].path)
        for log in logs:
            if log.torn_line.lstrip().startswith(b"{") and not self._ended_early():
                yield Gap(Cause.LOG_INCOMPLETE, "the last line of the log is torn", log.path)
            if log.missing_bytes:
                yield Gap(Cause.LOG_INCOMPLETE, "part of the log is not in the record", log.path)
            # Standard output may be shared with warnings, which are no part of the log.
            if log.bad_lines and not (log.node and log.node is log.client.image.stdout):
                reason = f"line {log.bad_lines[0]} of the log is not JSON"
                yield Gap(Cause.LOG_INCOMPLETE, reason, log.path)
        assignment = self._run.manifest.assignment
        if (
            results
            and assignment.brief
            and not any(isinstance(c.logged.claim, Prompt) for c, _ in results)
        ):
            brief, client = raw(assignment.brief).strip(), logs[0].client
            given = (*client.image.argv, prompts.received(client, self._versions))
            if any(log.from_store or log.node not in (None, client.image.stdout) for log in logs):
                yield Gap(Cause.NO_PROMPT, "the stored log has no prompt", logs[0].path)
            elif assignment.brief_via != "file" and not any(brief in part for part in given):
                reason = "the log has no prompt, and the client was not seen to get the brief"
                yield Gap(Cause.NO_PROMPT, reason)

    def _claim_gaps(self, status: Status) -> Iterator[Gap]:
        cause = Cause.CLAIM_UNDECIDED if status == "undecided" else Cause.CLAIM_CONTRADICTED
        for case, outcome in self._matcher.results.values():
            if outcome.status == status:
                claim = case.logged.claim
                reason = f"the log reports {printable(claim.tool, 80)}, and {outcome.fact}"
                yield Gap(
                    cause, reason, raw(claim.subject[:400]), seq=next(iter(outcome.events), None)
                )

    def _uncertain_effects(self, attribution: Attribution) -> Iterator[Gap]:
        run = self._run
        for process, role in attribution.roles.items():
            if role.first is process and attribution.of_process(process) == "uncertain":
                if attached_runs.is_idle(process, run):
                    continue
                image = next(iter(attribution.programs(process)), None)
                reason = "it cannot be told whether the log accounts for a process"
                name = abridged(command_line(image.argv), 200) if image else f"pid {process.pid}"
                yield Gap(Cause.UNATTRIBUTED, reason, raw(name), seq=process.born.seq)
        for change in run.files.changes:
            if (
                attribution.roles[change.process].disclosure != "uncertain"
                and attribution.of_change(change) == "uncertain"
            ):
                reason = "it cannot be told whether the log accounts for a change"
                yield Gap(Cause.UNATTRIBUTED, reason, change.path, seq=change.at.seq)
        for connection in run.connections.all:
            if attribution.of_connection(connection) == "uncertain":
                reason = "it cannot be told whether the log accounts for a connection"
                peer = raw(attribution.peer_name(connection))
                yield Gap(Cause.UNATTRIBUTED, reason, peer, seq=connection.at.seq)
        for made in self._traffic.calls.made:
            if attribution.of_call(made) == "uncertain":
                reason = "it cannot be told whether the log accounts for an MCP call"
                yield Gap(Cause.UNATTRIBUTED, reason, raw(made.call.name[:200]), seq=made.asked.seq)

    def _version(self) -> str | None:
        """The install's word comes before the log's."""
        logs = self._watch.judged
        told = [self._matcher.install(log.client).version for log in logs]
        return next(filter(None, [*told, *(log.version for log in logs)]), None)

    def _report(
        self, word: verdict.Verdict, findings: list[verdict.Finding]
    ) -> verdict.Verification:
        run, bundle, logs = self._run, self._bundle, self._watch.judged
        command, results = run.processes.command, self._matcher.results.values()
        counts = Counter(outcome.status for _, outcome in results)
        gaps = sorted(run.gaps, key=lambda gap: not gap.matters)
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
                [verdict_parts.hole(gap, run) for gap in gaps],
                attached_runs.is_attached(run),
            ),
            unchecked=[
                verdict.UncheckedClaim(printable(claim.tool, 80), printable(claim.subject, 200))
                for claim, status in ((c.logged.claim, o.status) for c, o in results)
                if status in ("unchecked", "undecided")
            ],
            client=verdict.ClientReport(
                name=logs[0].client.adapter.name
                if logs
                else self._client and self._client.partition(":")[0],
                logs=[lossless(log.path) for log in logs],
                version=self._version(),
                witnessed=bool(logs) and all(log.node or log.from_store for log in logs),
            ),
            nonces=[verdict_parts.nonce(name, run) for name in run.manifest.assignment.nonces],
            streams=verdict_parts.streams(self._traffic),
            custody=verdict.Custody(
                sealed=bundle.seal is not None,
                signer=signer,
                trusted=False,
                agent_had_root=had_root or (None if is_partial else False),
                user_has_sudo=run.manifest.through_sudo,
            ),
            bundle=bundle.path,
            go=self._go.report(),
            cage=cage_of(bundle),
            left_behind=self._left_behind,
        )
