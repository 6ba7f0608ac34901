"""Questions to the database, with answers in the form that the page takes."""

import json
import re
import sqlite3
import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from onlooker.bundle.reader import BundleReader
from onlooker.text import lossless, raw
from onlooker.views.event_filter import carriers_of, names_in

Row = dict[str, Any]

PAGE = 100
_LISTS = (
    "findings", "claims", "processes", "changes", "connections", "exchanges", "gaps", "sightings",
)  # fmt: skip
_JSON = frozenset(
    {"details", "events", "marks", "difference", "unknown", "value", "cites", "growth"}
)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MAX_LINE_PAIRS = 10**11
# A shell empties a file, and the program that it starts fills it. Both overwrote what it held.
_OF_CHANGES = """SELECT
    (SELECT sum(size + 0.0) FROM contents WHERE id IN (before, after)) AS weight,
    iif((kind, lag(kind) OVER own, lag(size) OVER own) = ('write', 'write', 0),
        lag(before) OVER own, before) AS overwritten
    FROM changes WINDOW own AS (PARTITION BY file ORDER BY id) ORDER BY id"""
# The index has only the start of a long call, but it alone has what a proxy decrypted.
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
        query = """SELECT events.*, data FROM events LEFT JOIN payloads USING (seq)
            WHERE seq = (SELECT max(seq) FROM events WHERE seq <= ?) ORDER BY id LIMIT 1"""
        found = self.rows(query, [seq])
        return found[0] if found and seq <= self._last_seq() else None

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
    ) -> list[Row]:
        """A page of those that pass the filters: after or before an id, or from a time or seq."""
        tests: list[tuple[str, list[object]]] = []
        if (place := ("time", time) if seq is None else ("seq", seq))[1] is not None:
            query = f"SELECT id FROM events WHERE {place[0]} >= ? ORDER BY {place[0]}, id LIMIT 1"
            found = self.rows(query, [place[1]])
            after = found[0]["id"] - 1 if found else 1 << 62
        tests.append(("id > ?", [after]) if before is None else ("id < ?", [before]))
        tests += [("kind = ?", [kind])] if kind else []
        tests += [("process = ?", [process])] if process is not None else []
        if text:
            with self._lock:
                carriers = json.dumps(list(self._carriers(text)))
            tests.append((_HOLDS, [carriers, text.lower(), raw(text)]))
        where, order = " AND ".join(test for test, _ in tests), "" if before is None else "DESC"
        query = f"SELECT * FROM events WHERE {where} ORDER BY id {order} LIMIT {PAGE}"
        found = self.rows(query, [value for _, values in tests for value in values])
        return found if before is None else found[::-1]


@lru_cache(4096)
def _mentions(path: str | None, details: str, text: str) -> bool:
    return text in names_in(json.loads(details) | {"path": path}).lower()


def _loaded(name: str, value: object) -> object:
    if isinstance(value, bytes):
        return lossless(value)
    return json.loads(value) if name in _JSON and isinstance(value, str) else value
