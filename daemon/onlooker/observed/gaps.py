"""The holes found in a run, with repeats folded together."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple

from onlooker.observed.entities import Moment, Node, Process
from onlooker.observed.gap_causes import Cause, Lost

Direction = Literal["read", "write"]


@dataclass(slots=True)
class Gap:
    """A hole in the evidence."""

    cause: Cause
    reason: str
    """The particulars, in words. Code tests the cause, and never these."""
    object: bytes = b""
    _: KW_ONLY
    matters: bool = True
    """Whether it stands in the way of `verified`."""
    range: tuple[int, int] | None = None
    interval: tuple[int, int] | None = None
    count: int = 1
    seq: int | None = None

    @property
    def hides_events(self) -> bool:
        return self.cause.lost is Lost.EVENTS


class MissingBytes(NamedTuple):
    """What one process read from or wrote to one file, and the record lacks."""

    gap: Gap
    process: Process
    node: Node | None
    how: Direction
    at: Moment
    """The last such call."""
    is_old: bool
    """They are a copy of a file from before the run, so nothing that the run read is in them."""


class Gaps:
    def __init__(self) -> None:
        self.missing: dict[tuple[Process, Node | None, Direction], MissingBytes] = {}
        self._gaps: dict[tuple[str, bytes], Gap] = {}
        self.fresh: list[Gap] | None = None
        """Set it to a list to be handed each gap as it is found."""

    def add(self, gap: Gap) -> Gap:
        """Returns the gap that stands for it."""
        if self.fresh is not None:
            self.fresh.append(replace(gap))
        known = self._gaps.setdefault((gap.reason, gap.object), gap)
        if known is not gap:
            known.count += gap.count
            known.matters |= gap.matters
            known.range = _spanning(known.range, gap.range)
            known.interval = _spanning(known.interval, gap.interval)
        return known

    def extend(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            self.add(gap)

    def add_bytes(
        self,
        gap: Gap,
        process: Process,
        node: Node | None,
        how: Direction,
        at: Moment,
        is_old: bool = False,
    ) -> None:
        """A gap that matters only if a rule or a claim could have used those bytes."""
        self.missing[process, node, how] = MissingBytes(
            self.add(gap), process, node, how, at, is_old
        )

    def copy(self) -> "Gaps":
        """For a judgement, which adds gaps of its own and decides which of these matter."""
        copied = Gaps()
        copied._gaps = {key: replace(gap) for key, gap in self._gaps.items()}
        copied.missing = {
            key: each._replace(gap=copied._gaps[each.gap.reason, each.gap.object])
            for key, each in self.missing.items()
        }
        return copied

    def __iter__(self) -> Iterator[Gap]:
        return iter(self._gaps.values())


def _spanning(one: tuple[int, int] | None, other: tuple[int, int] | None) -> tuple[int, int] | None:
    return (min(one[0], other[0]), max(one[1], other[1])) if one and other else one or other
