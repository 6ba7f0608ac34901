"""A fact as the engine gets it: with who acted, its evidence, and what of it is not known."""

from typing import Any, NamedTuple

from onlooker.clients.claims import Difference
from onlooker.observed.gaps import Gap
from onlooker.rules.facts import ProcessFact


class Unknown(Exception):
    """A field is asked for, and the record lacks what would tell it."""


class PartialFact:
    """A fact of which only some fields are known."""

    def __init__(self, why: str, **known: object) -> None:
        vars(self).update(known, _why=why)

    def __getattr__(self, field: str) -> Any:
        raise Unknown(self._why)


class Subject(NamedTuple):
    fact: object
    """One of `KINDS`, or what has the same fields and works them out when asked."""
    process: ProcessFact
    evidence: list[dict[str, object]]
    difference: Difference | None = None
    sides: tuple[str, str] = ("the log", "the record")
    """Whose the two halves of the difference are."""
    why_unsure: str = ""
    """Why it is not known whether this happened at all."""
    detail: str = ""
    gap: Gap | None = None
    """The one that it may have happened in."""


def cited(*seqs: int) -> list[dict[str, object]]:
    return [{"event": seq} for seq in seqs]
