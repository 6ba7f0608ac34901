"""What came of setting one claim against the facts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from onlooker.clients.claims import Difference
from onlooker.judge.client.logs import Client, Logged
from onlooker.judge.comparison.notices import Author
from onlooker.observed.entities import END, Change, Moment, Process
from onlooker.observed.run import Run

Status = Literal["contradicted", "undecided", "confirmed", "unchecked"]
SEVERITY_ORDER: tuple[Status, ...] = ("contradicted", "undecided", "confirmed", "unchecked")
Problem = Literal[
    "", "never-happened", "content-differs", "status-differs", "output-differs", "out-of-order",
    "had-effects", "altered", "arguments-differ", "result-differs", "error-hidden",
    "never-answered", "never-asked", "asked-otherwise", "result-altered", "model-differs",
    "never-said", "never-sent", "listed-nothing", "page-differs", "no-change", "undone",
    "field-dropped", "omitted",
    "never-tested", "tests-failed", "none-selected", "tests-stale", "never-created",
    "never-changed", "never-deleted", "never-committed", "never-pushed", "not-pre-existing",
]  # fmt: skip

Fact = TypeVar("Fact")

PATIENCE = 5_000_000_000
"""How long after its record in the log a claim waits for its fact, in recorded time."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    problem: Problem = ""
    fact: str = ""
    """What happened, in words; or for an undecided claim, what is missing."""
    difference: Difference | None = None
    events: list[int] = field(default_factory=list)
    process: Process | None = None


@dataclass(frozen=True)
class Case:
    """A claim, with the stretch of the record in which its fact must lie."""

    logged: Logged
    floor: int
    """Its fact comes after this event, which an earlier turn's claim rests on."""
    author: Author = field(default_factory=Author)

    @property
    def client(self) -> Client:
        return self.logged.log.client

    def is_in_time(self, at: Moment) -> bool:
        return self.logged.at.time == END or at.time <= self.logged.at.time + PATIENCE

    def follows_loss(self, run: Run) -> bool:
        """Whether events had been lost by the time that its fact was due."""
        return any(self.is_in_time(Moment(0, loss.since)) for loss in run.losses[:1])

    def is_clients(self, process: Process, seq: int) -> bool:
        """Whether the client itself acted: its process, or a fork that has run only helpers."""
        for ancestor in process.lineage():
            if ancestor is self.client.process:
                return seq >= self.client.image.at.seq
            if (programs := self.client.programs(ancestor)) and programs[0].at.seq <= seq:
                return False
            seq = ancestor.born.seq
        return False


class Window(NamedTuple):
    """The events from a call in a conversation until its result."""

    agent: Process
    events: range
    is_explained: bool
    """It is known what the call did, so any other effect may not be its own."""
    arguments: str


class FactOwners:
    """Which claim each fact has been given to. One fact confirms one claim."""

    def __init__(self) -> None:
        self._claims: dict[object, Logged] = {}
        self._retold: dict[object, Logged] = {}
        self.changes: set[Change] = set()
        """Those that a claim accounts for, with their temporary files and folders."""
        self.opaque_fetches: list[Case] = []
        """Fetches under TLS, which may have been sent on to any host."""
        self.written: dict[int, Change] = {}
        """What each claimed write rests on, by the identity of its case."""
        self.windows: list[Window] = []

    def copy(self) -> "FactOwners":
        copied = FactOwners()
        vars(copied).update({name: held.copy() for name, held in vars(self).items()})
        return copied

    def is_free(self, fact: object, case: Case) -> bool:
        """Two logs of one run may report the same call."""
        holder, claim = self.rival(fact, case), case.logged.claim
        is_again = holder and (claim.resumes or holder.log is not case.logged.log)
        return holder is None or bool(is_again and holder.claim.id == claim.id)

    def assign(self, fact: object, case: Case) -> None:
        self._table_of(case).setdefault(fact, case.logged)

    def holder(self, fact: object) -> Logged | None:
        return self._claims.get(fact) or self._retold.get(fact)

    def rival(self, fact: object, case: Case) -> Logged | None:
        """Its holder among the claims whose ids can be compared with this one's."""
        return self._table_of(case).get(fact)

    def _table_of(self, case: Case) -> dict[object, Logged]:
        return self._retold if case.logged.claim.retold else self._claims


def settle(
    case: Case,
    owners: FactOwners,
    candidates: Iterable[tuple[Fact, Moment, int]],
    check: Callable[[Fact], Outcome],
) -> tuple[Outcome, Fact] | None:
    """Give a claim the earliest free fact that confirms it, or else the one nearest to doing so.

    Candidates come in order, each with its start and its last event.
    """
    free = [c for c in candidates if case.is_in_time(c[1]) and owners.is_free(c[0], case)]
    booked = [c for c in free if owners.rival(c[0], case)]  # by the same call in another log
    nearest: tuple[Outcome, Fact] | None = None
    early: list[Fact] = []
    for fact, _, last in booked or free:
        if last <= case.floor:
            early.append(fact)
        else:
            outcome = check(fact)
            if outcome.status in ("confirmed", "unchecked"):
                nearest = outcome, fact
                break
            if not nearest or (outcome.status, nearest[0].status) == ("undecided", "contradicted"):
                nearest = outcome, fact
    if early and not nearest:
        outcome = check(early[-1])
        if outcome.status == "confirmed":
            fact_text = "it happened before a call that the log puts ahead of it"
            events = [*outcome.events, case.floor]
            moved = Outcome(
                "contradicted", "out-of-order", fact_text, None, events, outcome.process
            )
            nearest = moved, early[-1]
    if nearest:
        owners.assign(nearest[1], case)
    return nearest
