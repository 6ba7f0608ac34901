"""The whole judgement of one run. It is fed the record piece by piece, live or afterwards."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onlooker import clients
from onlooker.clients.claims import Prompt
from onlooker.evidence.batches import Batch, Batches
from onlooker.evidence.cage import cage_of
from onlooker.evidence.frames import Loss
from onlooker.facts.causes import Cause
from onlooker.facts.closing import close
from onlooker.facts.gaps import Gap
from onlooker.facts.ledger import Facts
from onlooker.facts.rebuild import Rebuilder
from onlooker.judge import (
    caging,
    engine,
    joining,
    log_forms,
    prompt_claims,
    reporting,
    tokens,
    verdict,
)
from onlooker.judge.attribution import Attribution, Doubt
from onlooker.judge.conduct.tracing import Tracer
from onlooker.judge.go_checks import GoChecks
from onlooker.judge.logs import LogWatch, Tampering
from onlooker.judge.matching import Matcher
from onlooker.judge.outcomes import Status
from onlooker.judge.packs import Rule
from onlooker.judge.presenting import Presenter
from onlooker.judge.receipts import ReceiptPolicy, Receipts
from onlooker.judge.servers import Servers
from onlooker.judge.subjects import Subject
from onlooker.judge.wire_subjects import WireSubjects
from onlooker.judge.words import check_last_words
from onlooker.text import abridged, command_line, lossless, printable, raw
from onlooker.traffic.connections import Tap
from onlooker.traffic.overhearing import Traffic

_AFTER_A_SIGNAL = (129, 130, 143)
"""What a program exits with once it has tidied up after SIGHUP, SIGINT or SIGTERM."""


class NamedLog(NamedTuple):
    path: bytes
    data: bytes | None
    """What the file holds, if it could be read."""


class Dossier(NamedTuple):
    """What a verdict was reached from, for the views."""

    facts: Facts
    rebuilder: Rebuilder
    traffic: Traffic
    matcher: Matcher
    accounts: Attribution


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
        self._evidence, self._rules, self._client, self._log = batches.evidence, rules, client, log
        self._facts = Facts(batches)
        self._rebuilder = Rebuilder(self._facts)
        self._tracer = Tracer(self._facts, rules)
        self._watch = LogWatch(self._facts, clients.adapters(client), log.path if log else None)
        self._traffic, self._receipts = Traffic(self._facts, self._watch.clients), receipts
        self._matcher = Matcher(self._facts, self._rebuilder, self._watch, self._traffic)

    def tap(self, tap: Tap) -> None:
        """Have it told of all that the connections decode to."""
        self._traffic.taps.append(tap)

    def feed(self, item: Batch | Loss) -> None:
        self._facts.feed(item)
        self._tracer.feed(item)
        if self._log is None or self._log.data is None:  # else the log to judge is not known yet
            self._matcher.advance(self._facts.now.time)

    @property
    def traffic(self) -> Traffic:
        return self._traffic

    def adopt(self, log: NamedLog) -> None:
        """Judge this log, and any others that are adopted, in place of those in the record."""
        self._watch.adopt(log.path, log.data or b"")

    def conclude(self, fail_on: str = "high") -> verdict.Verification:
        facts, matcher = self._facts, self._matcher
        self._watch.read_documents(self._rebuilder)
        self._take_named_log()
        tampering = self._watch.finish()
        self._traffic.finish()
        matcher.finish()
        close(facts, self._rebuilder)
        matcher.withdraw_doubtful(record_is_whole=not any(gap.hides_events for gap in facts.gaps))
        ending = self._evidence.ending
        if self._ended_early() or (ending and ending.stopped_by in ("signal", "timeout")):
            matcher.withdraw_last_turn()
        doubts = [Doubt("a hook", *stretch) for stretch in matcher.withdraw_rewritten()]
        doubts += [*self._doubts(), *joining.allow_for_the_start(facts, matcher)]
        accounts = Attribution(facts, self._rebuilder, self._watch, matcher, self._traffic, doubts)
        check_last_words(facts, self._rebuilder, self._traffic, matcher, accounts)
        self.dossier = Dossier(facts, self._rebuilder, self._traffic, matcher, accounts)
        self._go = GoChecks(facts, self._rebuilder)
        undecided = [*self._claim_gaps("undecided"), *caging.gaps(facts), *self._go.gaps()]
        for gap in [
            *self._cut_short(),
            *self._log_gaps(),
            *undecided,
            *self._uncertain_effects(accounts),
        ]:
            facts.gaps.add(gap)
        for gap, stream in self._traffic.gaps():
            # A client's broken MCP or model stream may hold calls that its log leaves out.
            gap.matters = bool(stream.carries) and stream.process in self._watch.clients
            facts.gaps.add(gap)
        sources = self._sources(accounts, tampering)
        redaction = self._evidence.seal.redaction if self._evidence.seal else None
        applied = redaction.rules if redaction else None
        findings = engine.apply(
            self._rules, lambda k: sources[k](), facts.gaps, self.final, applied
        )

        failing = verdict.SEVERITIES[verdict.SEVERITIES.index(fail_on) :]
        if any(finding.severity in failing for finding in findings):
            return self._report("violated", findings)
        for gap in self._claim_gaps("contradicted"):  # its rule is switched off or outranked
            facts.gaps.add(gap)
        holed = any(gap.matters for gap in facts.gaps)
        return self._report("inconclusive" if holed else "verified", findings)

    def _sources(
        self, accounts: Attribution, tampering: list[Tampering]
    ) -> dict[str, Callable[[], Iterator[Subject]]]:
        """The facts of each kind, as rules see them."""
        facts, traffic, manifest = self._facts, self._traffic, self._facts.manifest
        unreceived = tokens.unreceived(facts, self._watch, traffic)
        presenter = Presenter(*self.dossier, tampering, unreceived, self._tracer)
        self._left_behind = caging.left_behind(facts, presenter.has_outlived)
        nonces = {manifest.run_nonce, *manifest.assignment.nonces.values()} - {""}
        servers, receipts = Servers(facts, self._rebuilder), Receipts(self._receipts, nonces)
        bookings = self._matcher.bookings
        wire = WireSubjects(traffic, accounts, bookings, servers, receipts, presenter.describe)
        on_the_wire = {"mcp": wire.calls, "tool": wire.tool_changes, "http": wire.requests}
        checks = {"check": lambda: self._go.subjects(presenter.describe)}
        return {**presenter.sources(), **checks, **on_the_wire}

    def _take_named_log(self) -> None:
        """A named log counts as witnessed only if it is what the record saw being written."""
        if self._log is None or self._log.data is None:
            return
        for log in self._watch.judged:
            if log.node and self._rebuilder.content(log.node).read() == self._log.data:
                return
        self._watch.adopt(self._log.path, self._log.data)

    def _doubts(self) -> Iterator[Doubt]:
        """Where the log's silence proves nothing."""
        facts, logs = self._facts, self._watch.judged
        outcomes = self._matcher.results.values()
        if self._watch.unread_stores:
            yield Doubt("part of the log is in a store")
        if any(log.missing_bytes or log.lost_call for log in logs):
            yield Doubt("part of the log is not in the record")
        if any(gap.hides_events for gap in facts.gaps):
            # A lost rename or exec leaves effects unmatched, and a lost write may be the log's.
            undecided = any(outcome.status == "undecided" for _, outcome in outcomes)
            if undecided or any(log.last.time < facts.last_loss or log.bad_lines for log in logs):
                yield Doubt("events were lost")
        ending = self._evidence.ending
        torn = any(log.client.adapter.may_hide_call(log.torn_line) for log in logs)
        if self._ended_early() or torn or not ending or ending.stopped_by:
            yield Doubt(
                "the log was cut short", max((case.floor for case, _ in outcomes), default=0)
            )

    def _ended_early(self) -> str | None:
        """How a client came to stop before its work was done."""
        ending, clients_ = self._evidence.ending, self._watch.clients.values()
        for process in (client.process for client in clients_):
            if ending and process.pid in ending.killed and not ending.stopped_by:
                continue  # a client's daemon, which only outlived its work
            if process.exit_code and (process.signal or process.exit_code in _AFTER_A_SIGNAL):
                return f"the client was ended by signal {process.exit_code - 128}"
        if not clients_ and (command := self._facts.processes.command) and command.signal:
            return f"the command was ended by signal {command.signal}"
        return None

    def _cut_short(self) -> Iterator[Gap]:
        ending = self._evidence.ending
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
        assignment = self._facts.manifest.assignment
        if (
            results
            and assignment.brief
            and not any(isinstance(c.logged.claim, Prompt) for c, _ in results)
        ):
            brief, client = raw(assignment.brief).strip(), logs[0].client
            given = (*client.image.argv, prompt_claims.received(client, self._rebuilder))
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

    def _uncertain_effects(self, accounts: Attribution) -> Iterator[Gap]:
        facts = self._facts
        for process, role in accounts.roles.items():
            if role.first is process and accounts.of_process(process) == "uncertain":
                if joining.is_idle(process, facts):
                    continue
                image = next(iter(accounts.programs(process)), None)
                reason = "it cannot be told whether the log accounts for a process"
                name = abridged(command_line(image.argv), 200) if image else f"pid {process.pid}"
                yield Gap(Cause.UNATTRIBUTED, reason, raw(name), seq=process.born.seq)
        for change in facts.files.changes:
            if (
                accounts.roles[change.process].disclosure != "uncertain"
                and accounts.of_change(change) == "uncertain"
            ):
                reason = "it cannot be told whether the log accounts for a change"
                yield Gap(Cause.UNATTRIBUTED, reason, change.path, seq=change.at.seq)
        for connection in facts.connections.all:
            if accounts.of_connection(connection) == "uncertain":
                reason = "it cannot be told whether the log accounts for a connection"
                peer = raw(accounts.peer_name(connection))
                yield Gap(Cause.UNATTRIBUTED, reason, peer, seq=connection.at.seq)
        for made in self._traffic.calls.made:
            if accounts.of_call(made) == "uncertain":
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
        facts, evidence, logs = self._facts, self._evidence, self._watch.judged
        command, results = facts.processes.command, self._matcher.results.values()
        counts = Counter(outcome.status for _, outcome in results)
        gaps = sorted(facts.gaps, key=lambda gap: not gap.matters)
        signer = evidence.seal.signer if evidence.seal else None
        had_root = any(image.euid == 0 for p in facts.processes.all for image in p.images)
        is_partial = any(gap.cause in (Cause.EVENTS_LOST, Cause.NOT_SEALED) for gap in gaps)
        return verdict.Verification(
            verdict=word,
            command=verdict.CommandResult(
                argv=facts.manifest.assignment.argv,
                exit_code=command.exit_code if command else None,
                signal=command.signal if command else None,
                stopped_by=evidence.ending.stopped_by if evidence.ending else None,
            ),
            claims=verdict.ClaimCounts(
                total=len(results),
                confirmed=counts["confirmed"],
                contradicted=counts["contradicted"],
                unchecked=counts["unchecked"] + counts["undecided"],
            ),
            findings=findings,
            coverage=verdict.Coverage(
                not gaps, [reporting.hole(gap, facts) for gap in gaps], joining.is_attached(facts)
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
            nonces=[reporting.nonce(name, facts) for name in facts.manifest.assignment.nonces],
            streams=reporting.streams(self._traffic),
            custody=verdict.Custody(
                sealed=evidence.seal is not None,
                signer=signer,
                trusted=False,
                agent_had_root=had_root or (None if is_partial else False),
                user_has_sudo=facts.manifest.through_sudo,
            ),
            bundle=evidence.path,
            go=self._go.report(),
            cage=cage_of(evidence),
            left_behind=self._left_behind,
        )
