"""Questions to the database, with answers in the form that the page takes."""

import json
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onlooker.text import lossless, raw

Row = dict[str, Any]

PAGE = 100
STORY = (
    "findings", "claims", "processes", "changes", "connections", "exchanges", "gaps", "sightings",
)  # fmt: skip
_JSON = frozenset({"details", "events", "marks", "difference", "unknown", "value"})


def connect(path: Path) -> sqlite3.Connection:
    address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
    return sqlite3.connect(address, uri=True, check_same_thread=False)


class Index:
    """Bytes come as strings, in the spelling of `text.lossless`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database, self._lock = connect(path), threading.Lock()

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
        tables = {table: self.rows(f"SELECT * FROM {table} ORDER BY id") for table in STORY}
        weight = "SELECT sum(size + 0.0) FROM contents WHERE id IN (before, after)"
        rows = self.rows(f"SELECT ({weight}) AS weight FROM changes ORDER BY id")
        tables["changes"] = [a | b for a, b in zip(tables["changes"], rows, strict=True)]
        return {"summary": self.summary(), **tables}

    def content(self, number: int) -> Row | None:
        return next(iter(self.rows("SELECT * FROM contents WHERE id = ?", [number])), None)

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
            in_bytes = "SELECT instr(data, ?) FROM payloads WHERE payloads.seq = events.seq"
            words = raw(text).decode("utf-8", "replace")
            test = f"(instr(path, ?) OR instr(details, ?) OR ({in_bytes}))"
            tests.append((test, [words, json.dumps(words, ensure_ascii=False)[1:-1], raw(text)]))
        where, order = " AND ".join(test for test, _ in tests), "" if before is None else "DESC"
        query = f"SELECT * FROM events WHERE {where} ORDER BY id {order} LIMIT {PAGE}"
        found = self.rows(query, [value for _, values in tests for value in values])
        return found if before is None else found[::-1]


def _loaded(name: str, value: object) -> object:
    if isinstance(value, bytes):
        return lossless(value)
    return json.loads(value) if name in _JSON and isinstance(value, str) else value
