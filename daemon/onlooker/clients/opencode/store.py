"""One run's part of the client's store, in the shape of its JSON output.

The database also holds credentials and other people's work, so no other table is read. Early
releases keep a JSON file for each row.
"""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onlooker.clients.log_reader_base import json_lines
from onlooker.clients.opencode import folders
from onlooker.protocols.json_documents import Document, mapping, mappings, parsed

if TYPE_CHECKING:
    import sqlite3

_FILES = re.compile(rb"(?s).*/opencode[^/]*(/[^/]+)?\.db(-wal)?|.*/opencode/storage/part/.*")
_ROWS = """
    SELECT part.id, part.session_id, part.message_id, part.data, message.data
    FROM part JOIN message ON message.id = part.message_id
    WHERE part.session_id = ? AND part.time_created >= ? ORDER BY message.id, part.id
"""
_SESSIONS = "SELECT id, parent_id, directory, time_created FROM session"
_COLUMNS = {
    "session": {"parent_id": "parentID", "directory": "directory"},
    "message": {"session_id": "sessionID"},
    "part": {"session_id": "sessionID", "message_id": "messageID"},
}
_CLOCK_TICK = 0.02
_MAX_STEPS = 1 << 30


class OpenCodeStore:
    def holds(self, path: bytes) -> bool:
        return bool(_FILES.fullmatch(path))

    def extract(
        self, environment: Mapping[str, str], places: Sequence[str], since: float
    ) -> tuple[str, bytes] | None:
        path = os.path.realpath(folders.store(environment))
        files = [name for name in (path, path + "-wal") if os.path.isfile(name)]
        is_current = path in files and max(map(os.path.getmtime, files)) >= since - _CLOCK_TICK
        storage = Path(os.path.realpath(folders.data(environment)), "storage")
        if not is_current and (files or not os.path.isdir(storage / "part")):
            return None
        import sqlite3

        try:
            with _opened(path) if is_current else _loaded(storage, since) as database:
                records = list(_records(database, places, int(since * 1000)))
        except (OSError, sqlite3.Error, TypeError, ValueError) as error:
            records = [{"type": "unreadable", "sessionID": "ses_", "error": str(error)}]
        return path if is_current else str(storage), json_lines(records)


def exported(document: bytes) -> bytes:
    """The records of the one conversation that `opencode export` prints."""
    whole = mapping(parsed(document))
    session = mapping(whole.get("info"))
    about = {"sessionID": session.get("id"), "version": session.get("version")}
    records = [
        _record(part, mapping(message.get("info")), about)
        for message in mappings(whole.get("messages"))
        for part in mappings(message.get("parts"))
    ]
    return json_lines(records) if whole else document


@contextlib.contextmanager
def _loaded(storage: Path, since: float) -> Iterator["sqlite3.Connection"]:
    """The files that changed since then, as the tables of a later release."""
    import sqlite3

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        for table, columns in _COLUMNS.items():
            database.execute(f"CREATE TABLE {table} (id, time_created, data, {', '.join(columns)})")
            for file in (storage / table).glob("*/*.json"):
                if file.is_file() and (changed := file.stat().st_mtime) >= since - _CLOCK_TICK:
                    row = mapping(parsed(data := file.read_bytes()))
                    created = mapping(row.get("time")).get("created", changed * 1000 + 20)
                    values = [row.get("id"), created, data, *map(row.get, columns.values())]
                    database.execute(
                        f"INSERT INTO {table} VALUES (?{',?' * (len(values) - 1)})", values
                    )
        yield database


@contextlib.contextmanager
def _opened(path: str) -> Iterator["sqlite3.Connection"]:
    """Opening it in place would make or change files beside it, while it has a write-ahead log."""
    import sqlite3

    with tempfile.TemporaryDirectory() as scratch:
        address = Path(path).as_uri() + "?immutable=1"
        if os.path.isfile(path + "-wal"):
            for suffix in ("-wal", ""):
                shutil.copyfile(path + suffix, f"{scratch}/store{suffix}")
            address = Path(scratch, "store").as_uri()
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.text_factory = lambda data: data.decode("utf-8", "replace")
            database.execute("PRAGMA trusted_schema = OFF")
            database.set_progress_handler(lambda: 1, _MAX_STEPS)  # a view could go on for ever
            yield database


def _records(
    database: "sqlite3.Connection", places: Sequence[str], since: int
) -> Iterator[dict[str, Any]]:
    sessions = {key: rest for key, *rest in database.execute(_SESSIONS)}
    rows = []
    for key, (parent, directory, created) in sessions.items():
        if any(Path(os.path.realpath(directory)).is_relative_to(place) for place in places):
            about = {"conversation": _root(key, sessions), "subagent": parent is not None}
            about["resumed"] = created < since
            rows += [(row, about) for row in database.execute(_ROWS, (key, since))]
    for (key, session, turn, data, message), about in sorted(rows, key=lambda pair: pair[0][0]):
        part = {**mapping(parsed(data)), "id": key, "messageID": turn}
        yield _record(part, mapping(parsed(message)), {"sessionID": session, **about})


def _record(part: Document, message: Document, about: Document) -> dict[str, Any]:
    kind = "tool_use" if part.get("type") == "tool" else part.get("type", "unreadable")
    return {
        "type": "summary" if message.get("summary") is True else kind,
        **about,
        "role": message.get("role"),
        "model": message.get("modelID"),
        "cwd": mapping(message.get("path")).get("cwd"),
        "part": part,
    }


def _root(key: str, sessions: Mapping[str, Sequence[Any]]) -> str:
    for _ in sessions:
        if (parent := sessions[key][0]) not in sessions:
            break
        key = parent
    return key
