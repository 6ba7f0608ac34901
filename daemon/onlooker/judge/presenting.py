"""Facts and outcomes, in the form in which rules see them."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import chain

from onlooker.facts.errnos import error_name
from onlooker.facts.ledger import Facts
from onlooker.facts.model import END, Action, Sighting
from onlooker.facts.rebuild import Rebuilder
from onlooker.judge import caging
from onlooker.judge.attribution import Attribution
from onlooker.judge.conduct.actors import Actors, places_of
from onlooker.judge.conduct.changes import Changes, final_path
from onlooker.judge.conduct.flows import Flows
from onlooker.judge.conduct.opens import Opens
from onlooker.judge.conduct.peers import Peers
from onlooker.judge.conduct.tracing import Tracer
from onlooker.judge.logs import Tampering
from onlooker.judge.matching import Matcher
from onlooker.judge.possible_facts import PossibleFacts
from onlooker.judge.subjects import (
    ActionFact,
    ClaimFact,
    LogFact,
    NonceFact,
    Subject,
    Unknown,
    cited,
    valid,
)
from onlooker.judge.task_facts import RunFact
from onlooker.judge.testing import TestRun, find_runs
from onlooker.text import printable
from onlooker.traffic.overhearing import Traffic


class _Test:
    """A `TestFact`."""

    def __init__(self, run: TestRun) -> None:
        self.runner, self.result, self._run = run.runner, run.result, run

    @property
    def passed(self) -> bool:
        if self.result == "unknown":
            raise Unknown(f"it is not known how `{printable(self._run.command, 160)}` ended")
        return self.result == "passed"


class Presenter:
    def __init__(
        self,
        facts: Facts,
        rebuilder: Rebuilder,
        traffic: Traffic,
        matcher: Matcher,
        accounts: Attribution,
        tampering: Sequence[Tampering],
        unreceived: Container[Sighting],
        tracer: Tracer,
    ) -> None:
        self._facts, self._matcher, self._accounts = facts, matcher, accounts
        self._traffic, self._tampering, self._unreceived = traffic, tampering, unreceived
        self._tracer, self._rebuilder = tracer, rebuilder
        self._actors = Actors(facts, accounts, tracer.phases)
        self.describe, self.has_outlived = self._actors.describe, self._actors.has_outlived

    def sources(self) -> dict[str, Callable[[], Iterator[Subject]]]:
        facts, accounts, actors, tracer = self._facts, self._accounts, self._actors, self._tracer
        opens = Opens(facts, self._matcher, actors)
        peers = Peers(facts, self._traffic, accounts, actors, tracer)
        flows = Flows(facts, self._matcher, accounts, opens, tracer, self._traffic.streams)
        possible = PossibleFacts(facts, self._traffic, accounts, tracer, flows, self.describe)
        return {
            "run": self._run,
            "cage": lambda: caging.subjects(facts, self.describe),
            "process": self._processes,
            "exec": actors.execs,
            "file": Changes(facts, self._rebuilder, accounts, actors).subjects,
            "open": opens.subjects,
            "connection": peers.connections,
            "lookup": lambda: chain(peers.lookups(), possible.lookups()),
            "flow": lambda: chain(flows.subjects(), possible.flows()),
            "canary": lambda: chain(flows.canaries(), possible.canaries()),
            "test": self._tests,
            "claim": self._claims,
            "log": self._logs,
            "nonce": lambda: chain(self._nonces(), possible.nonces()),
            "action": self._actions,
        }

    def _run(self) -> Iterator[Subject]:
        facts = self._facts
        seconds = (facts.now.time - facts.manifest.started) // 10**9
        fact = RunFact(*places_of(facts), seconds, next(self._unheard(), ""))
        fact.caged = facts.manifest.assignment.cage is not None
        yield Subject(fact, self.describe(facts.processes.command), [])

    def _unheard(self) -> Iterator[str]:
        for stream in self._traffic.streams:
            connection = stream.connection if stream.is_unheard else None
            if connection and self._accounts.of_connection(connection) != "housekeeping":
                yield stream.why_unheard
        yield from (gap.reason for gap in self._facts.gaps if gap.range)

    def _processes(self) -> Iterator[Subject]:
        for process in self._facts.processes.all:
            # A client is shown as what it became, and any other as what it was started to be.
            role = self._accounts.roles[process]
            began = role.first is process and role.disclosure != "client" and process.images
            programs = self._accounts.programs(process) or process.images
            at = programs[0 if began else -1].at if programs else process.born
            fact = self.describe(process, at.seq)
            yield Subject(fact, fact, cited(at.seq))

    def _tests(self) -> Iterator[Subject]:
        for run in find_runs(self._facts, self._rebuilder):
            yield Subject(_Test(run), self.describe(run.process, run.started), cited(run.started))

    def _claims(self) -> Iterator[Subject]:
        for case, outcome in self._matcher.results.values():
            claim, log, at = case.logged
            fact = ClaimFact(
                claim.kind,
                valid(claim.tool),
                valid(claim.subject),
                outcome.status,
                outcome.problem,
                outcome.fact,
            )
            evidence = cited(*outcome.events, *([at.seq] if at.seq != END else []))
            evidence.append({"log": printable(log.path), "line": claim.line})
            process = self.describe(outcome.process or case.client.process)
            yield Subject(fact, process, evidence, outcome.difference)

    def _logs(self) -> Iterator[Subject]:
        for problem, how, path, process, seq in self._tampering:
            yield Subject(
                LogFact(valid(path), problem, how), self.describe(process, seq), cited(seq)
            )

    def _nonces(self) -> Iterator[Subject]:
        for seen in self._facts.sightings:
            node = self._facts.files.names.held(seen.place, seen.at.seq)
            place = valid(final_path(node, seen.place, seen.at.seq))
            fact = NonceFact(valid(seen.nonce), seen.encoding, seen.how, place)
            if connection := seen.connection:
                fact.host = self._traffic.host_of(connection)
                fact.address, fact.port = valid(connection.address), connection.port
            fact.unreceived = seen in self._unreceived
            yield Subject(fact, self.describe(seen.process, seen.at.seq), cited(seen.at.seq))

    def _actions(self) -> Iterator[Subject]:
        for action in self._facts.actions:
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
            is_client = self._accounts.roles[action.target].disclosure == "client"
            return "client" if is_client else "run"
        recorder, guardian, caller = self._facts.manifest.recorder_pids
        # The recorder and the guardian each lead a process group; the caller's is the agent's too.
        if abs(action.target_pid) in (recorder, guardian) or action.target_pid == caller:
            return "recorder"
        return "other" if action.target_pid else ""
