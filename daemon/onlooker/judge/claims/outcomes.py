"""What came of setting one claim against the facts."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Generic, Literal, NamedTuple, TypeVar

from onlooker.clients.claims import Difference
from onlooker.judge.client.logs import Client, Logged
from onlooker.judge.comparison.client_notices import Author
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
        return self.logged.client

    def is_in_time(self, at: Moment) -> bool:
        return self.logged.at.time == END or at.time <= self.logged.at.time + PATIENCE

    def follows_loss(self, run: Run) -> bool:
        """Whether events had been lost by the time that its fact was due."""
        return any(self.is_in_time(Moment(0, loss.since)) for loss in run.losses[:1])

    def is_clients(self, process: Process, seq: int) -> bool:
        return self.client.did(process, seq)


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
        self._given: dict[str, tuple[object, ...]] = {}
        """By the id of their claim."""
        self.changes: set[Change] = set()
        """Those that a claim accounts for, with their temporary files and folders."""
        self.opaque_fetches: list[Case] = []
        """Fetches under TLS, which may have been sent on to any host."""
        self.written: dict[int, Change] = {}
        """What each claimed write rests on, by the identity of its case."""
        self.windows: list[Window] = []
        self.terminals: set[Process] = set()
        """The shells that an agent outside the record typed into."""
        self.harnesses: set[Process] = set()
        """The commands that its harness ran for itself."""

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
        if fact not in (table := self._table_of(case)):
            table[fact] = case.logged
            self._given[case.logged.claim.id] = (*self._given.get(case.logged.claim.id, ()), fact)

    def booked_for(self, case: Case) -> list[object]:
        """The facts that the same call was given where it was reported before."""
        given = self._given.get(case.logged.claim.id, ())
        return [fact for fact in given if self.rival(fact, case) and self.is_free(fact, case)]

    def holder(self, fact: object) -> Logged | None:
        return self._claims.get(fact) or self._retold.get(fact)

    def rival(self, fact: object, case: Case) -> Logged | None:
        """Its holder among the claims whose ids can be compared with this one's."""
        return self._table_of(case).get(fact)

    def _table_of(self, case: Case) -> dict[object, Logged]:
        return self._retold if case.logged.claim.retold else self._claims


class Candidates(Generic[Fact]):
    """Facts that may bear out claims of one kind, such as the reads of one file.

    A claim looks only at those in its own stretch of the record that no other claim has taken, so
    that a thousand alike cost a thousand times as much as one.
    """

    def __init__(self, owners: FactOwners, facts: Iterable[tuple[Fact, Moment, int]]) -> None:
        """They come in order, each with its start and its last event."""
        self._owners, self._all = owners, list(facts)
        self._places: dict[object, int] = {fact: n for n, (fact, *_) in enumerate(self._all)}
        self._reached = list(accumulate((last for _, _, last in self._all), max))
        self._untaken = defaultdict[bool, list[int]](lambda: list(range(len(self._all))))

    def settle(
        self,
        case: Case,
        check: Callable[[Fact], Outcome],
        fits: Callable[[Fact], object] = lambda fact: True,
    ) -> tuple[Outcome, Fact] | None:
        """Give a claim the earliest free fact that confirms it, or else the nearest to doing so."""

        def fitting(places: Iterable[int]) -> Iterator[tuple[Fact, Moment, int]]:
            found = map(self._all.__getitem__, places)
            return (each for each in found if case.is_in_time(each[1]) and fits(each[0]))

        given = self._places.keys() & self._owners.booked_for(case)
        booked = list(fitting(sorted(self._places[fact] for fact in given)))
        nearest: tuple[Outcome, Fact] | None = None
        early: list[Fact] = []
        for fact, _, last in booked or fitting(self._from_floor(case)):
            if last <= case.floor:
                early.insert(0, fact)
                continue
            outcome = check(fact)
            if outcome.status in ("confirmed", "unchecked"):
                nearest = outcome, fact
                break
            if not nearest or (outcome.status, nearest[0].status) == ("undecided", "contradicted"):
                nearest = outcome, fact
        earlier = chain(early, (fact for fact, _, _ in fitting(self._before_floor(case))))
        if not nearest and (latest := next(earlier, None)):
            nearest = _out_of_order(check(latest), case, latest)
        if nearest:
            self._owners.assign(nearest[1], case)
        return nearest

    def _floor_among_untaken(self, case: Case) -> tuple[list[int], int]:
        places = self._untaken[case.logged.claim.retold]
        return places, bisect_right(places, case.floor, key=self._reached.__getitem__)

    def _from_floor(self, case: Case) -> Iterator[int]:
        places, at = self._floor_among_untaken(case)
        while at < len(places) and case.is_in_time(self._all[places[at]][1]):
            if self._owners.rival(self._all[places[at]][0], case):
                del places[at]
            else:
                yield places[at]
                at += 1

    def _before_floor(self, case: Case) -> Iterator[int]:
        places, floor = self._floor_among_untaken(case)
        for at in reversed(range(floor)):
            if self._owners.rival(self._all[places[at]][0], case):
                del places[at]
            else:
                yield places[at]


def _out_of_order(outcome: Outcome, case: Case, fact: Fact) -> tuple[Outcome, Fact] | None:
    if outcome.status != "confirmed":
        return None
    what = "it happened before a call that is reported ahead of it"
    events = [*outcome.events, case.floor]
    return Outcome("contradicted", "out-of-order", what, None, events, outcome.process), fact
