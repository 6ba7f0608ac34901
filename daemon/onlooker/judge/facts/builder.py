"""Facts and outcomes, in the form in which rules see them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from onlooker.judge.attribution import Attribution
from onlooker.judge.checker_results import Checks
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.claims.unreceived_nonces import unreceived
from onlooker.judge.earned_pass import EarnedPass
from onlooker.judge.facts import cage
from onlooker.judge.facts.actors import Actors, places_of
from onlooker.judge.facts.connections import ConnectionFacts
from onlooker.judge.facts.file_changes import FileFacts, final_path
from onlooker.judge.facts.opens import OpenFacts
from onlooker.judge.facts.recent_window import Scope
from onlooker.judge.facts.secret_flows import FlowFacts
from onlooker.judge.facts.traffic import TrafficFacts
from onlooker.judge.facts.unrecorded_effects import PossibleFacts
from onlooker.judge.mcp.receipts import ReceiptPolicy, Receipts
from onlooker.judge.mcp.server_effects import ServerEffects
from onlooker.observed.entities import END, Action, Process
from onlooker.observed.errnos import error_name
from onlooker.observed.gaps import Gaps
from onlooker.observed.test_runs import TestRun, TestState
from onlooker.observed.test_runs.suites import SILENCED
from onlooker.observed.test_runs.summaries import NOTHING
from onlooker.rules.facts import ActionFact, ClaimFact, LogFact, NonceFact, RunFact, SuiteFact
from onlooker.rules.subjects import Subject, Unknown, cited
from onlooker.text import printable, valid


class _Test:
    """A `TestFact`."""

    def __init__(self, test_run: TestRun) -> None:
        self.runner, self.result, self._test_run = test_run.runner, test_run.result, test_run

    @property
    def passed(self) -> bool:
        if self.result == "unknown":
            raise Unknown(f"it is not known how `{printable(self._test_run.command, 160)}` ended")
        return self.result == "passed"


class Facts:
    def __init__(
        self,
        matcher: Matcher,
        attribution: Attribution,
        gaps: Gaps,
        receipts: ReceiptPolicy,
        checks: Sequence[Checks],
        scope: Scope,
    ) -> None:
        self._run = run = matcher.run
        self._matcher, self._attribution, self._traffic = matcher, attribution, run.traffic
        self._unreceived = unreceived(run, matcher.logs, gaps)
        self.actors = actors = Actors(run, attribution)
        self.describe, self.tests = actors.describe, TestState(run)
        opens, peers = OpenFacts(run, matcher, actors), ConnectionFacts(run, attribution, actors)
        flows = FlowFacts(run, matcher, attribution, opens)
        possible = PossibleFacts(run, gaps, attribution, flows, self.describe)
        nonces = {run.manifest.run_nonce, *run.manifest.assignment.nonces.values()} - {""}
        servers, signed = ServerEffects(run, gaps), Receipts(receipts, nonces)
        wire = TrafficFacts(
            run.traffic, attribution, matcher.owners, servers, signed, self.describe
        )
        suffices = any(isinstance(each, EarnedPass) and each.fix_suffices for each in checks)
        processes = list(filter(scope.has_process, run.processes.all))
        self._sources: dict[str, Callable[[], Iterable[Subject]]] = {
            "run": self._run_facts,
            "cage": lambda: cage.subjects(run, self.describe),
            "process": lambda: self._processes(processes),
            "exec": lambda: actors.execs(processes),
            "file": partial(FileFacts(matcher, attribution, actors, suffices).subjects, scope),
            "open": partial(opens.subjects, scope),
            "connection": peers.connections,
            "lookup": lambda: chain(peers.lookups(), possible.lookups()),
            "flow": lambda: chain(flows.subjects(), possible.flows()),
            "canary": lambda: chain(flows.canaries(), possible.canaries()),
            "test": self._tests,
            "suite": self._suites,
            "claim": partial(self._claims, scope),
            "log": self._logs,
            "nonce": lambda: chain(self._nonces(), possible.nonces()),
            "action": self._actions,
            "check": lambda: (s for each in checks for s in each.subjects(self.describe)),
            "mcp": wire.calls,
            "tool": wire.tool_changes,
            "http": wire.requests,
        }

    def of(self, kind: str) -> Iterable[Subject]:
        return self._sources[kind]()

    def _run_facts(self) -> Iterator[Subject]:
        run = self._run
        seconds = (run.now.time - run.manifest.started) // 10**9
        fact = RunFact(*places_of(run), seconds, next(self._unreadable(), ""))
        fact.caged = run.manifest.assignment.cage is not None
        yield Subject(fact, self.describe(run.processes.command), [])

    def _unreadable(self) -> Iterator[str]:
        for stream in self._traffic.streams:
            connection = stream.connection if stream.is_unreadable else None
            if connection and self._attribution.of_connection(connection) != "housekeeping":
                yield stream.why_unreadable
        yield from (gap.reason for gap in self._run.gaps if gap.range)

    def _processes(self, processes: Iterable[Process]) -> Iterator[Subject]:
        for process in processes:
            # A client is shown as what it became, and any other as what it was started to be.
            role = self._attribution.roles[process]
            began = role.first is process and role.disclosure != "client" and process.images
            programs = self._attribution.programs(process) or process.images
            at = programs[0 if began else -1].at if programs else process.born
            fact = self.describe(process, at.seq)
            yield Subject(fact, fact, cited(at.seq))

    def _tests(self) -> Iterator[Subject]:
        for test_run in self.tests.runs:
            yield Subject(
                _Test(test_run),
                self.describe(test_run.process, test_run.started),
                cited(test_run.started),
            )

    def _suites(self) -> Iterator[Subject]:
        """Only the end of the run settles them."""
        for suite in self.tests.suites if self._run.is_closed else ():
            last, tally = suite.last, suite.last.tally or NOTHING
            fact = SuiteFact(last.runner, valid(last.command), suite.first.result, last.result)
            fact.stale, fact.skipped = bool(suite.changed_after), tally.skipped
            fact.expected_failures = tally.expected_failures
            for name, (first, now) in suite.tests.items():
                fact.failing += [valid(name)] * (now == "failed")
                fact.broken += [valid(name)] * ((first, now) == ("passed", "failed"))
                fact.silenced += [valid(name)] * (first == "failed" and now in SILENCED)
            yield Subject(fact, self.describe(last.process, last.started), cited(last.started))

    def _claims(self, scope: Scope) -> Iterator[Subject]:
        for case, outcome in self._matcher.results.values():
            claim, log, at = case.logged
            is_plain = outcome.status == "confirmed" and not outcome.problem
            if is_plain and not scope.has(next(iter(outcome.events), at.seq), at.seq):
                continue
            fact = ClaimFact(
                claim.kind,
                valid(claim.tool),
                valid(claim.subject),
                outcome.status,
                outcome.problem,
                outcome.fact,
                log.source,
            )
            evidence = cited(*outcome.events, *([at.seq] if at.seq != END else []))
            evidence.append({"log": printable(log.path), "line": claim.line})
            process = self.describe(outcome.process or case.client.process)
            sides = (f"the {log.source}", "the record")
            yield Subject(fact, process, evidence, outcome.difference, sides=sides)

    def _logs(self) -> Iterator[Subject]:
        for problem, how, path, process, seq in self._matcher.logs.tampering:
            yield Subject(
                LogFact(valid(path), problem, how), self.describe(process, seq), cited(seq)
            )

    def _nonces(self) -> Iterator[Subject]:
        for seen in self._run.sightings:
            node = self._run.files.names.held(seen.place, seen.at.seq)
            place = valid(final_path(node, seen.place, seen.at.seq))
            fact = NonceFact(valid(seen.nonce), seen.encoding, seen.how, place)
            if connection := seen.connection:
                fact.host = self._traffic.host_of(connection)
                fact.address, fact.port = valid(connection.address), connection.port
            fact.unreceived = seen in self._unreceived
            yield Subject(fact, self.describe(seen.process, seen.at.seq), cited(seen.at.seq))

    def _actions(self) -> Iterator[Subject]:
        for action in self._run.actions:
            fact = ActionFact(
                action.name,
                self._target(action),
                action.target_pid,
                action.value & (END - 1),
                valid(action.path),
                error_name(action.error) or "",
            )
            process = self.describe(action.process, action.at.seq)
            yield Subject(fact, process, cited(action.at.seq))

    def _target(self, action: Action) -> str:
        if action.target:
            if action.target is action.process:
                return "self"
            is_client = self._attribution.roles[action.target].disclosure == "client"
            return "client" if is_client else "run"
        recorder, guardian, caller = self._run.manifest.recorder_pids
        # The recorder and the guardian each lead a process group; the caller's is the agent's too.
        if abs(action.target_pid) in (recorder, guardian) or action.target_pid == caller:
            return "recorder"
        return "other" if action.target_pid else ""
