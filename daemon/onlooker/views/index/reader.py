"""Questions to the database, with answers in the form that the page takes."""

import contextlib
import json
import re
import shutil
import sqlite3
import threading
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

from onlooker.bundle.event_batches import Batches, BatchPlace
from onlooker.bundle.reader import BundleReader
from onlooker.text import lossless, raw
from onlooker.views.event_filter import carriers_of, names_in
from onlooker.views.index.lazy_rows import EventRow, SeriesRow, Unlisted

Row = dict[str, Any]

PAGE = 100
_LISTS = (
    "findings", "claims", "processes", "changes", "connections", "exchanges", "gaps", "sightings",
)  # fmt: skip
_JSON = frozenset(
    {"details", "events", "marks", "difference", "unknown", "value", "cites", "growth"}
)
_OF_EVENTS = ("id", "seq", "time", "pid", "process", "kind", "path", "size", "error", "details")
_NO_ID = 1 << 62
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MAX_LINE_PAIRS = 10**11
# A shell empties a file, and the program that it starts fills it. Both overwrote what it held.
_OF_CHANGES = """SELECT
    (SELECT sum(size + 0.0) FROM contents WHERE id IN (before, after)) AS weight,
    iif((kind, lag(kind) OVER own, lag(size) OVER own) = ('write', 'write', 0),
        lag(before) OVER own, before) AS overwritten
    FROM changes WINDOW own AS (PARTITION BY file ORDER BY id) ORDER BY id"""
# The index has the calls that masks changed, and so what a proxy decrypted.
_HOLDS = """(kind != 'gap' AND seq IN (SELECT value FROM json_each(?))
    OR mentions(path, CASE WHEN kind IN ('read', 'write') THEN '{}' ELSE details END, ?)
    OR (SELECT instr(lower(data), lower(?)) FROM payloads WHERE payloads.seq = events.seq))"""


def connect(path: Path) -> sqlite3.Connection:
    address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
    return sqlite3.connect(address, uri=True, check_same_thread=False)


class Index:
    """Bytes come as strings, in the spelling of `text.lossless`."""

    def __init__(self, path: Path, bundle: BundleReader) -> None:
        self.path = path
        self._database, self._lock = connect(path), threading.Lock()
        self._database.create_function("mentions", 3, _mentions)
        self._carriers = lru_cache(8)(partial(carriers_of, bundle=bundle, any_case=True))
        places = map(BatchPlace._make, self._database.execute("SELECT * FROM batches"))
        self._batches = Batches(bundle, places)
        self._unlisted = Unlisted(self._database, self._batches)

    def copy_to(self, path: Path, payloads: bool = True) -> None:
        """With a row for every event, and perhaps for every payload."""
        shutil.copyfile(self.path, path)
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
            unlisted = Unlisted(database, self._batches)
            unlisted.list_writes(unlisted.series("1"))
            if payloads:
                unlisted.list_payloads()
            database.executescript("DROP TABLE series; DROP TABLE batches; DROP TABLE withheld;")

    def close(self) -> None:
        self._database.close()

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Row]:
        with self._lock:
            cursor = self._database.execute(query, values)
            names, found = [column[0] for column in cursor.description], cursor.fetchall()
        return [
            {n: _loaded(n, value) for n, value in zip(names, row, strict=True)} for row in found
        ]

    def summary(self) -> Row:
        return {row["key"]: row["value"] for row in self.rows("SELECT * FROM run")}

    def run(self) -> Row:
        """All but the events and the bytes, which are fetched as they are looked at."""
        tables = {table: self.rows(f"SELECT * FROM {table} ORDER BY id") for table in _LISTS}
        rows = self.rows(_OF_CHANGES)
        tables["changes"] = [a | b for a, b in zip(tables["changes"], rows, strict=True)]
        return {"summary": self.summary(), **tables}

    def content(self, number: int) -> Row | None:
        return next(iter(self.rows("SELECT * FROM contents WHERE id = ?", [number])), None)

    def shared_lines(self, *numbers: int | None) -> list[list[int]] | None:
        """The runs of lines that two contents share: a start in each, and a length. A number of
        None is no file. Contents with holes are not compared.
        """
        from rapidfuzz.distance import Levenshtein

        sides = [self.content(number) or {"data": None} for number in numbers if number is not None]
        if any(side["data"] is None or side["unknown"] for side in sides):
            return None
        texts = iter(side["data"] for side in sides)
        old, new = ([] if number is None else _LINE.findall(next(texts)) for number in numbers)
        if len(old) * len(new) > _MAX_LINE_PAIRS:
            return None
        return [list(block) for block in Levenshtein.editops(old, new).as_matching_blocks()]

    def output(self) -> list[Row]:
        return self.rows("SELECT time, claim, data FROM output ORDER BY time, id")

    def event(self, seq: int) -> Row | None:
        """With its bytes. A record that only describes another gives the call before it."""
        query = """SELECT * FROM events
            WHERE seq = (SELECT max(seq) FROM events WHERE seq <= ?) ORDER BY id LIMIT 1"""
        if not (found := self.rows(query, [seq])) or seq > self._last_seq():
            return None
        with self._lock:
            around = self._unlisted.around(seq) if found[0]["seq"] != seq else []
            for writes in map(self._unlisted.writes, around):
                at = bisect_left(writes, seq, key=itemgetter(1))
                found += (_event(write) for write in writes[at : at + 1] if write[1] == seq)
        (data,) = self.payloads([found[-1]["seq"]])
        return found[-1] | {"data": lossless(data) or None}

    def payloads(self, seqs: Iterable[int]) -> Iterator[bytes]:
        """The first bytes of each of those calls."""
        with self._lock:
            yield from self._unlisted.payloads(seqs)

    def _last_seq(self) -> int:
        return int(self.rows("SELECT max(seq) AS seq FROM events")[0]["seq"])

    def events(
        self,
        after: int = 0,
        before: int | None = None,
        time: float | None = None,
        seq: int | None = None,
        kind: str = "",
        process: int | None = None,
        text: str = "",
        limit: int = PAGE,
    ) -> list[Row]:
        """A page of those that pass the filters: after or before an id, or from a time or seq."""
        if seq is not None:
            after = self._first_from("seq", seq, "first_seq", "last_seq") - 1
        elif time is not None:
            after = self._first_from("time", time, "since", "until") - 1
        tests: list[tuple[str, list[object]]] = []
        tests.append(("id > ?", [after]) if before is None else ("id < ?", [before]))
        tests += [("kind = ?", [kind])] if kind else []
        tests += [("process = ?", [process])] if process is not None else []
        if text:
            with self._lock:
                carriers = json.dumps(list(self._carriers(text)))
            tests.append((_HOLDS, [carriers, text.lower(), raw(text)]))
        where, order = " AND ".join(test for test, _ in tests), "" if before is None else "DESC"
        query = f"SELECT * FROM events WHERE {where} ORDER BY id {order} LIMIT {limit}"
        span = range(after + 1, _NO_ID) if before is None else range(before - 1, 0, -1)
        with self._lock:
            values = [value for _, values in tests for value in values]
            found = self._database.execute(query, values).fetchall()
            if kind in ("", "write"):
                found = self._with_writes(found, span, process, text, limit)
        return list(map(_event, found if before is None else found[::-1]))

    def all_events(self) -> Iterator[Row]:
        after = 0
        while page := self.events(after, limit=200 * PAGE):
            yield from page
            after = page[-1]["id"]

    def _first_from(self, column: str, value: float, low: str, high: str) -> int:
        """The id of the first event from a time or a seq. `low` and `high` bound a series in it."""
        query = f"SELECT {column}, id FROM events WHERE {column} >= ? ORDER BY 1, 2 LIMIT 1"
        at = _OF_EVENTS.index(column)
        with self._lock:
            found = self._database.execute(query, [value]).fetchall()
            for series in self._unlisted.series(f"{low} < ?1 AND {high} >= ?1", value):
                writes = self._unlisted.writes(series)
                found += islice(((row[at], row[0]) for row in writes if row[at] >= value), 1)
        return int(min(found)[1]) if found else _NO_ID

    def _with_writes(
        self, found: list[EventRow], span: range, process: int | None, text: str, limit: int
    ) -> list[EventRow]:
        """The page again, with the unlisted writes that belong in it. `span` has its direction."""
        reach = found[-1][0] if len(found) == limit else span.stop
        test = "last_id > ? AND first_id < ? AND process = coalesce(?, process)"
        chosen = self._unlisted.series(test, *sorted((span.start - span.step, reach)), process)
        nearest = attrgetter("first_id" if span.step > 0 else "last_id")
        holders = self._holders(text) if text and chosen else []
        for series in sorted(chosen, key=nearest, reverse=span.step < 0):
            if len(found) == limit and (nearest(series) - found[-1][0]) * span.step > 0:
                break
            writes = self._writes_holding(series, text, holders)
            found += (write for write in writes if write[0] in span)
            found = sorted(found, key=itemgetter(0), reverse=span.step < 0)[:limit]
        return found

    def _holders(self, text: str) -> list[int]:
        query = "SELECT seq FROM payloads WHERE instr(lower(data), lower(?))"
        masked = (seq for (seq,) in self._database.execute(query, [raw(text)]))
        return sorted({*self._carriers(text), *masked})

    def _writes_holding(self, series: SeriesRow, text: str, holders: list[int]) -> list[EventRow]:
        if not text or _mentions(series.path, "{}", text.lower()):
            return self._unlisted.writes(series)
        start, end = (bisect_left(holders, seq) for seq in (series.first_seq, series.last_seq))
        own = set(holders[start:end])
        return [write for write in self._unlisted.writes(series) if write[1] in own] if own else []


def _event(row: EventRow) -> Row:
    return dict(zip(_OF_EVENTS, row, strict=True), details=json.loads(row[-1]))


@lru_cache(4096)
def _mentions(path: str | None, details: str, text: str) -> bool:
    return text in names_in(json.loads(details) | {"path": path}).lower()


def _loaded(name: str, value: object) -> object:
    if isinstance(value, bytes):
        return lossless(value)
    return json.loads(value) if name in _JSON and isinstance(value, str) else value
