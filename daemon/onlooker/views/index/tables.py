"""Writing the database's rows, and keeping contents within their limits."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from onlooker.bundle.event_batches import Batches
from onlooker.observed.entities import Node
from onlooker.observed.files.content import Content, Origin
from onlooker.redaction.view_masker import Masker
from onlooker.views.index.lazy_rows import MAX_CONTENT, ROOM, Unlisted

READ_SIZE = MAX_CONTENT + 8192
"""A little more than is kept, so that no secret is cut before it is masked."""
_MAX_INTEGER = (1 << 63) - 1

Row = dict[str, Any]


class Tables:
    def __init__(self, path: Path, masker: Masker, batches: Batches) -> None:
        self.database, self.masker = sqlite3.connect(path), masker
        self.database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
        self.database.executescript((files(__package__) / "schema.sql").read_text("utf-8"))
        self._contents: dict[tuple[bytes, int, str, str | None], int] = {}
        self._room, self._files = ROOM, dict[Node, int]()
        self._unlisted = Unlisted(self.database, batches)
        self.calls_of_pieces: dict[int, int] = {}

    def column(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self.database.execute(query, values)]

    def call_of(self, seq: int) -> int:
        """The event that lists the call to which a record belongs. From now on it has a row."""
        self._list(seq)
        return self.calls_of_pieces.get(seq, seq)

    def time_of(self, seq: int | None) -> float | None:
        self._list(seq or 0)
        query = "SELECT time FROM events WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
        return next(iter(self.column(query, seq)), None)

    def _list(self, seq: int) -> None:
        around = self._unlisted.around(seq)
        if around and not self.column("SELECT 1 FROM events WHERE seq = ?", seq):
            self._unlisted.list_writes(around)

    def file_number(self, node: Node) -> int:
        return self._files.setdefault(node, len(self._files))

    def add(self, table: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """Lists and dictionaries are stored as JSON."""
        for row in rows:
            columns, places = ", ".join(row), ", ".join("?" * len(row))
            values = [_storable(value) for value in row.values()]
            self.database.execute(f"INSERT INTO {table} ({columns}) VALUES ({places})", values)

    def renew_room(self) -> None:
        """Each sort of content has its own allowance, so that one cannot crowd out another."""
        self._room = ROOM

    def keep(self, data: bytes, size: int | None = None) -> int:
        return self._keep(data, len(data) if size is None else size, [], None)

    def keep_file(self, content: Content) -> int:
        if not content.size_known and not content.size:
            return self.keep_none("The record lacks what the file held.")
        note = None if content.size_known else "The record lacks its size."
        unknown = content.ranges(Origin.UNKNOWN)[:1000]
        return self._keep(content.read(0, READ_SIZE), content.size, unknown, note)

    def keep_none(self, note: str, size: int = 0) -> int:
        return self._store(None, size, "[]", note)

    def _keep(self, data: bytes, size: int, unknown: Sequence[object], note: str | None) -> int:
        if self._room <= 0:
            return self.keep_none("The index has no room for it. It is in the bundle.", size)
        if (shown := self.masker.data(data[:READ_SIZE])) is None:
            return self.keep_none("It is hidden, since its encoding may hold a secret.", size)
        if size > len(shown := shown[:MAX_CONTENT]):
            note = f"Only its first {len(shown):,} bytes are here. The rest is in the bundle."
        return self._store(shown, size, json.dumps(unknown), note)

    def _store(self, data: bytes | None, size: int, unknown: str, note: str | None) -> int:
        key = (hashlib.sha256(data or b"").digest(), size, unknown, note)
        if key not in self._contents:
            self._contents[key] = number = len(self._contents)
            self._room -= len(data or b"")
            row = {"id": number, "size": size, "data": data, "unknown": unknown, "note": note}
            self.add("contents", [row])
        return self._contents[key]


def _storable(value: object) -> object:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value)
    return min(value, _MAX_INTEGER) if isinstance(value, int) else value
