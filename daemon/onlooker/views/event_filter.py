"""Choosing among a run's events."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from onlooker.bundle.event_batches import Batch, Batches
from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import NOT_PAYLOADS
from onlooker.bundle.reader import BundleReader
from onlooker.errors import UsageError
from onlooker.observed import event_rows
from onlooker.observed.event_rows import Row
from onlooker.rules.conditions import glob
from onlooker.text import raw, valid

_NAMES = ("path", "target", "source")


@dataclass(frozen=True)
class Filter:
    """An event must pass all that are given."""

    kind: Sequence[str] = ()
    pid: Sequence[int] = ()
    seq: Sequence[int] = ()
    under: int | None = None
    program: str | None = None
    path: str | None = None
    since: float = -math.inf
    until: float = math.inf
    contains: str | None = None

    def __post_init__(self) -> None:
        if unknown := self._kinds() - set(event_rows.KINDS):
            kinds = ", ".join(event_rows.KINDS)
            raise UsageError(f"there is no kind {min(unknown)!r}; choose from: {kinds}")
        if not self.since <= self.until:
            raise UsageError("--since must be a time no later than --until")

    def _kinds(self) -> set[str]:
        return {name.lower() for given in self.kind for name in given.split(",")}

    def rows(self, bundle: BundleReader) -> Iterator[Row]:
        sets = (("kind", self._kinds()), ("pid", set(self.pid)), ("seq", set(self.seq)))
        wanted = [(key, among) for key, among in sets if among]
        carriers = carriers_of(self.contains, bundle) if self.contains else set()
        for row in self._of_processes(event_rows.rows(bundle)):
            if any(row[key] not in among for key, among in wanted):
                continue
            if not self.since <= row["time"] <= self.until:
                continue
            if self.path is not None and not any(_fits(row.get(k), self.path) for k in _NAMES):
                continue
            if not self.contains or row["seq"] in carriers or self.contains in names_in(row):
                yield row

    def _of_processes(self, rows: Iterable[Row]) -> Iterator[Row]:
        family, running = {self.under}, set[int]()
        for row in rows:
            pid = row["pid"]
            if row["kind"] == "fork":
                (family.add if row["parent"] in family or pid == self.under else family.discard)(
                    pid
                )
                (running.add if row["parent"] in running else running.discard)(pid)
            elif row["kind"] == "exec" and self.program is not None:
                is_it = any(_fits(row[key], self.program) for key in ("path", "asked"))
                (running.add if is_it else running.discard)(pid)
            if (self.under is None or pid in family) and (self.program is None or pid in running):
                yield row


def _fits(path: object, pattern: str) -> bool:
    return isinstance(path, str) and glob(valid(path), valid(pattern))


def names_in(row: Row) -> str:
    """All of an event that a search looks in, but for its bytes."""
    variables = (f"{name}={value}" for name, value in row.get("environment", {}).items())
    names = (str(row.get(key) or "") for key in (*_NAMES, "peer", "address", "reason"))
    return "\0".join([" ".join(row.get("argv", ())), *variables, *names])


def carriers_of(wanted: str, bundle: BundleReader, any_case: bool = False) -> set[int]:
    """The calls in whose bytes the text ends, though it may have begun in an earlier one."""
    # Bytes can be lowered only in ASCII, so any other letter is looked for in both of its cases.
    forms = ({raw(c).lower(), raw(c.lower()), raw(c.upper()).lower()} for c in wanted)
    either = b"".join(b"(?:%b)" % b"|".join(map(re.escape, some)) for some in forms)
    search = re.compile(either if any_case else re.escape(raw(wanted))).search
    overlap = len(raw(wanted)) - 1
    found: set[int] = set()
    calls: dict[int, int] = {}
    tails: dict[tuple[bytes, int, int], bytes] = {}
    for item in Batches(bundle):
        for piece in item.events if isinstance(item, Batch) else ():
            if type(piece) is Transfer and piece.kind not in NOT_PAYLOADS:
                if not piece.at:
                    calls[piece.tid] = piece.seq
                lane = (piece.file, piece.pid, piece.kind)
                text = tails.get(lane, b"") + piece.data
                if search(text.lower() if any_case else text):
                    found.add(calls.get(piece.tid, piece.seq))
                tails[lane] = text[max(len(text) - overlap, 0) :]
    return found
