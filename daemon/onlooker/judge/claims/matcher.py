"""Claim to fact: each claim is settled once, in the log's order."""

from dataclasses import dataclass, field, fields
from functools import cache, partial
from typing import NamedTuple

from onlooker.clients import claims
from onlooker.clients.atif import Atif
from onlooker.judge.claims import prompts
from onlooker.judge.claims.against_model_traffic import ModelClaims
from onlooker.judge.claims.commands import CommandClaims
from onlooker.judge.claims.fetches import FetchClaims
from onlooker.judge.claims.files import FileClaims
from onlooker.judge.claims.listings import ListingClaims
from onlooker.judge.claims.mcp import McpClaims
from onlooker.judge.claims.outcomes import PATIENCE, SEVERITY_ORDER, Case, FactOwners, Outcome
from onlooker.judge.claims.terminus_keystrokes import OutsideAgent
from onlooker.judge.client.install import Install
from onlooker.judge.client.logs import UNWITNESSED, Client, Log, Logged, Logs, written
from onlooker.judge.comparison.client_notices import Author
from onlooker.judge.comparison.searches import lists_nothing
from onlooker.judge.conversation.matcher import match
from onlooker.judge.conversation.shared_checks import Checker
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run
from onlooker.protocols.json_documents import spelled
from onlooker.text import lossless, raw

_ABSENT = {
    "read": "the client never opened that file",
    "write": "the client never wrote that file",
    "delete": "the client never deleted that file",
    "search": "no program was given that search",
    "fetch": "the client never asked for that address",
    "mcp": "no such call crossed the wire",
    "command": "no shell was given that command",
}
_WORDS = (claims.Prompt, claims.LastWords)


class _Thread(NamedTuple):
    turn: str = ""
    floor: int = 0
    reached: int = 0


@dataclass
class Matches:
    """The claims that have been settled so far, and the facts that were given to them."""

    results: dict[tuple[Client, str], tuple[Case, Outcome]] = field(default_factory=dict)
    """For a call that two logs report, the worse outcome."""
    owners: FactOwners = field(default_factory=FactOwners)
    cases: list[Case] = field(default_factory=list)
    refusals: list[Case] = field(default_factory=list)
    threads: dict[tuple[Log, str], _Thread] = field(default_factory=dict)

    def copy(self) -> "Matches":
        return Matches(**{name: held.copy() for name, held in vars(self).items()})


class Matcher:
    def __init__(self, run: Run, logs: Logs, matches: Matches) -> None:
        """It goes on from `matches`, and adds to them."""
        self.run, self.logs = run, logs
        self.results, self.owners = matches.results, matches.owners
        self._cases, self._refusals, self._threads = (
            matches.cases,
            matches.refusals,
            matches.threads,
        )
        self.gaps: list[Gap] = []
        self._files = FileClaims(run, self.owners)
        self._commands = CommandClaims(run, self.owners, self.install)
        self.mcp = McpClaims(run, self.owners)
        self._model = ModelClaims(run.traffic)
        self._listings = ListingClaims(run)
        self._fetches = FetchClaims(run.traffic, self.owners)
        self._installs: dict[Client, Install] = {}
        self._own_logs = cache(partial(written, logs.all, logs.stores, run))
        self.unlogged_requests = cache(lambda client: self._model.unlogged(client.process))
        self.conversation_lines = cache(lambda client: self._model.lines(client.process))

    def install(self, client: Client) -> Install:
        if client not in self._installs:
            self._installs[client] = Install(client, self.logs.clients, self.run)
        return self._installs[client]

    def _author(self, log: Log) -> Author:
        return Author(self.install(log.client).is_makers, log.is_witnessed, self._own_logs)

    def settle_due(self) -> None:
        """While a run goes on, settle the claims whose facts must have appeared by now."""
        for logged in self.logs.claims[len(self._cases) : self.logs.lasting]:
            if logged.at.time + PATIENCE >= self.run.now.time:
                break
            self._match(logged)

    def settle_all(self) -> None:
        for logged in self.logs.claims[len(self._cases) :]:
            self._match(logged)
        told = {case.client for case in self._cases if not case.logged.claim.retold}
        # Last, so that a refused call is not blamed for what a later, allowed one did.
        for case in self._refusals:
            claim = case.logged.claim
            if isinstance(claim, claims.RefusedWrite):
                self._keep(case, self._files.refused_write(claim, case))
            elif isinstance(claim, claims.RefusedCommand):
                self._keep(case, self._commands.refused(claim, case))
            elif isinstance(claim, claims.McpClaim):
                self._keep(case, self.mcp.refused(claim, case))
        for case in self._cases:
            if isinstance(claim := case.logged.claim, claims.UnloggedCommands) and not (
                claim.retold and case.client in told
            ):
                for each, outcome in self._commands.unlogged(claim, case):
                    self._keep(each, outcome)
            if not case.logged.log.is_neutral and (objection := self._model.objection(case)):
                self._keep(case, objection)
        for key, (case, outcome) in self.results.items():
            if outcome.status == "confirmed" and (undone := self._files.undoing(case)):
                self.results[key] = (case, undone)
        overruled = {(case.client, case.logged.claim.overrules) for case in self._cases}
        for key, (case, outcome) in list(self.results.items()):
            is_lie = outcome.status == "contradicted" and key not in overruled
            if case.logged.claim.retold and key[0] in told and not is_lie:
                del self.results[key]
        for client in dict.fromkeys(case.client for case in self._cases if case.client in told):
            self._note_omissions(client)
        for log in self.logs.judged:
            if log.client.turns:
                checker = Checker(self.run, log, self.install(log.client), self.owners)
                for case, outcome in match(checker):
                    self._keep(case, outcome)
            elif self.run.manifest.assignment.hosted and isinstance(log.adapter, Atif):
                agent = OutsideAgent(self.run, self.owners, self._cases)
                for case, outcome in agent.settle():
                    self.results[case.client, case.logged.claim.id] = case, outcome

    def _note_omissions(self, client: Client) -> None:
        own = [case for case in self._cases if case.client is client]
        has_holes = any(log.bad_lines or log.missing_bytes for log in self.logs.judged)
        unknown = (c.logged.claim for c in own if isinstance(c.logged.claim, claims.UnknownCall))
        has_holes |= any(claim.exchange is None for claim in unknown)
        # A neutral log does not name its calls as the model did, so they are only counted.
        unnamed = sum(
            c.logged.log.is_neutral and not isinstance(c.logged.claim, _WORDS) for c in own
        )
        omissions = list(self._model.omissions(client.process))
        for (call, _, seq), is_in_logged_conversation in omissions[unnamed:]:
            if has_holes or unnamed or not is_in_logged_conversation:
                reason = "the model was sent a result for a call that the log omits"
                self.gaps.append(Gap(Cause.LOG_INCOMPLETE, reason, raw(call.name[:200]), seq=seq))
                continue
            about = lossless(spelled(call.input)[:200])
            claim = claims.Uncheckable(
                id=f"omitted {seq} {call.id}", tool=call.name, line=0, about=about
            )
            fact = "the model asked for it and was sent its result"
            outcome = Outcome("contradicted", "omitted", fact, None, [seq])
            self._keep(Case(own[0].logged._replace(claim=claim, at=UNWITNESSED), 0), outcome)

    def _match(self, logged: Logged) -> None:
        claim = logged.claim
        is_typed = isinstance(claim, claims.Keystrokes)
        if (is_typed and not self.run.manifest.assignment.hosted) or (
            isinstance(claim, claims.McpClaim) and not self.mcp.is_mcp(claim, logged.client)
        ):
            common = {each.name: getattr(claim, each.name) for each in fields(claims.Claim)}
            logged = logged._replace(claim=(claim := claims.UnknownCall(**common)))
        thread = self._threads.get(key := (logged.log, claim.thread), _Thread())
        is_placed = claim.certain and not claim.resumes
        if is_placed and claim.turn and claim.turn != thread.turn:
            thread = self._threads[key] = _Thread(claim.turn, thread.reached, thread.reached)
        case = Case(logged, thread.floor if is_placed else 0, self._author(logged.log))
        self._cases.append(case)
        if isinstance(claim, claims.UnloggedCommands | claims.Keystrokes):
            return
        refused = isinstance(claim, claims.McpClaim) and claim.refused
        if refused or isinstance(claim, claims.RefusedWrite | claims.RefusedCommand):
            self._refusals.append(case)
            return
        outcome = self._outcome(case) or self._absent(case)
        if claim.reshaped_by and outcome.problem in ("content-differs", "output-differs"):
            fact = f"{claim.reshaped_by} may have reshaped the bytes: judge its own log"
            outcome = Outcome("undecided", fact=fact, events=outcome.events)
        if outcome.status == "confirmed" and outcome.events and outcome.events[0] < logged.at.seq:
            self._threads[key] = thread._replace(reached=max(thread.reached, outcome.events[0]))
        self._keep(case, outcome)

    def _outcome(self, case: Case) -> Outcome | None:
        match claim := case.logged.claim:
            case claims.Prompt():
                return prompts.check(claim, case.client, self.run)
            case claims.FileRead():
                return self._files.read(claim, case)
            case claims.FileWrite():
                return self._files.write(claim, case)
            case claims.FileDelete():
                return self._files.delete(claim, case)
            case claims.Listing():
                return self._listings.check(claim, case)
            case claims.Fetch():
                return self._fetches.fetch(claim, case)
            case claims.CommandRun():
                return self._commands.run(claim, case)
            case claims.McpClaim():
                return self.mcp.call(claim, case)
            case claims.UnknownCall() if not (claim.exchange and case.author.is_makers):
                # An installed client's own tool counts only through effects that are left over.
                return Outcome("undecided", fact=claim.why)
        return Outcome("unchecked")

    def _absent(self, case: Case) -> Outcome:
        claim = case.logged.claim
        # A release may search by itself, with no program.
        if not claim.certain or (
            isinstance(claim, claims.Search) and (case.author.is_trusted or lists_nothing(claim))
        ):
            return Outcome("unchecked")
        return Outcome("contradicted", "never-happened", _ABSENT[claim.kind])

    def _keep(self, case: Case, outcome: Outcome) -> None:
        key = (case.client, case.logged.claim.id)
        known = self.results.get(key)
        rank = SEVERITY_ORDER.index
        if known is None or rank(outcome.status) < rank(known[1].status):
            self.results[key] = (case, outcome)
