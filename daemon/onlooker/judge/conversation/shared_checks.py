"""What the checks of one agent's conversation share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

from onlooker.clients.atif import Atif
from onlooker.clients.claims import Claim, Difference
from onlooker.judge.claims.outcomes import Case, FactOwners, Outcome, Problem
from onlooker.judge.client.install import Install
from onlooker.judge.client.logs import Log, Logged
from onlooker.judge.comparison.wrapped_results import states_an_outcome
from onlooker.judge.conversation.tool_uses import ToolUse
from onlooker.observed.entities import Process, between
from onlooker.observed.run import Run
from onlooker.observed.traffic.entities import McpCall
from onlooker.protocols.json_documents import mapping

Result = tuple[Case, Outcome]
_BEST_FIRST = ("confirmed", "unchecked", "undecided", "contradicted")


class ClaimName(TypedDict):
    id: str
    tool: str
    line: int


def name_of(use: ToolUse, part: object = "") -> ClaimName:
    """A claim's line is the number of the model's turn."""
    return {"id": f"{use.id} {part}".strip(), "tool": use.tool, "line": use.number}


def best(outcomes: Iterable[Outcome]) -> Outcome | None:
    return min(outcomes, key=lambda outcome: _BEST_FIRST.index(outcome.status), default=None)


class Evidence(NamedTuple):
    """The facts that an outcome rests on."""

    events: list[int]
    process: Process | None

    def confirms(self) -> Outcome:
        return Outcome("confirmed", events=self.events, process=self.process)

    def leaves_open(self, why: object) -> Outcome:
        return Outcome("undecided", fact=str(why), events=self.events, process=self.process)

    def contradicts(self, problem: Problem, fact: str, difference: Difference | None) -> Outcome:
        return Outcome("contradicted", problem, fact, difference, self.events, self.process)


class Checker:
    def __init__(self, run: Run, log: Log, install: Install, owners: FactOwners) -> None:
        self.run, self.log, self.install, self.owners = run, log, install, owners
        self.agent, self.turns = log.client.process, log.client.turns
        self.lines_to_model = {turn.stream.connection for turn in self.turns}
        self._mcp_calls = sorted(run.traffic.calls.made, key=lambda made: made.asked)
        self.habits: dict[tuple[str, str], str] = {}
        """For a tool and one of its arguments, the kind of claim that it was seen to be."""
        adapter = log.client.adapter
        self._known = (adapter if isinstance(adapter, Atif) else Atif()).tools()

    def case(self, use: ToolUse, claim: Claim) -> Case:
        return Case(Logged(claim, self.log, use.until), use.since)

    def absent(self, use: ToolUse, claim: Claim, fact: str) -> list[Result]:
        if use.may_be_refused and not states_an_outcome(use.results[-1].text):
            return [(self.case(use, claim), Outcome("undecided", fact=fact))]
        return [(self.case(use, claim), Outcome("contradicted", "never-happened", fact))]

    def mcp_calls_in(self, window: range) -> Iterable[McpCall]:
        return between(self._mcp_calls, window.start - 1, window.stop, "asked.seq")

    def is_in_a_call(self, process: Process) -> bool:
        return any(map(self.owners.holder, process.lineage()))

    def kind_of(self, use: ToolUse, keys: Sequence[str] = ()) -> str | None:
        """As its tool was seen to act on these arguments, or else as the tool's name says."""
        known = self._known.find(use.tool, mapping(use.arguments))
        habits = (self.habits.get((use.tool, key)) for key in keys)
        return next(filter(None, habits), known.kind if known else None)
