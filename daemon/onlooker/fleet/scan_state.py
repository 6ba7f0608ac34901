"""What a scan has found and judged, in SQLite, so that it can resume and its memory stays flat."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from onlooker.errors import UsageError
from onlooker.fleet.find_bundles import ArchiveEntry
from onlooker.fleet.rows import ERROR, ScanRow
from onlooker.text import lossless, printable, raw

_PAGE = 1000
_AFRESH = "choose another --out, or give --fresh to start again"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS scan (archive BLOB, terms TEXT);
CREATE TABLE IF NOT EXISTS bundles (
    name BLOB PRIMARY KEY, size INTEGER, version BLOB, verdict TEXT, row TEXT
);
CREATE TEMPORARY TABLE found (name BLOB PRIMARY KEY, size INTEGER, version BLOB) WITHOUT ROWID;
"""


class ScanState:
    def __init__(self, path: Path, table: Path, archive: str, digest: str, fresh: bool) -> None:
        """`table` is the file that the scan will write. Only one scan at a time can have it."""
        self._path, self._scan, self._fresh = path, (raw(archive), digest), fresh
        if os.path.lexists(table) and not (fresh or path.exists()):
            raise UsageError(f"{table} exists already: {_AFRESH}")
        try:
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))  # findings can quote secrets
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        self._database = sqlite3.connect(path, timeout=0)
        try:
            self._begin(table)
        except BaseException:
            self._database.close()
            raise

    def _begin(self, table: Path) -> None:
        with self._changing() as database:
            for setting in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = 1"):
                database.execute(f"PRAGMA {setting}")
            database.executescript(_SCHEMA)
            before = database.execute("SELECT archive, terms FROM scan").fetchone()
            has_rows = database.execute("SELECT 1 FROM bundles WHERE row NOTNULL").fetchone()
            if before != self._scan and has_rows and not self._fresh:
                other = "under other rules, options or another release"
                other = f"of {printable(before[0])}" if before[0] != self._scan[0] else other
                raise UsageError(f"{table} belongs to a scan {other}: {_AFRESH}")

    def update_listing(self, bundles: Iterable[ArchiveEntry]) -> None:
        """Forget those that have left the archive or changed, and try the errors again. If the
        listing fails, nothing is forgotten.
        """
        with self._changing() as database:
            found = ((raw(name), size, raw(version)) for name, size, version in bundles)
            database.executemany("INSERT OR IGNORE INTO found VALUES (?, ?, ?)", found)
            database.execute("DELETE FROM scan")
            database.execute("INSERT INTO scan VALUES (?, ?)", self._scan)
            database.execute(
                "DELETE FROM bundles WHERE ? OR NOT EXISTS (SELECT 1 FROM found"
                " WHERE (name, size, version) = (bundles.name, bundles.size, bundles.version))",
                [self._fresh],
            )
            database.execute("UPDATE bundles SET verdict = NULL WHERE verdict = ?", [ERROR])
            database.execute("INSERT OR IGNORE INTO bundles SELECT *, NULL, NULL FROM found")
            database.execute("DELETE FROM found")

    def counts(self) -> tuple[int, int]:
        """Of those that are judged, and of all."""
        done, total = self._database.execute(
            "SELECT count(verdict), count(*) FROM bundles"
        ).fetchone()
        return done, total

    def unjudged(self) -> Iterator[ArchiveEntry]:
        """Page by page, since rows are recorded meanwhile."""
        query = "SELECT rowid, name, size FROM bundles WHERE rowid > ? AND verdict ISNULL LIMIT ?"
        last = 0
        while page := self._database.execute(query, [last, _PAGE]).fetchall():
            last = page[-1][0]
            yield from (ArchiveEntry(lossless(name), size) for _, name, size in page)

    def has_failed(self, name: str) -> bool:
        """In an earlier scan. Ask before its new row is recorded."""
        query = "SELECT 1 FROM bundles WHERE name = ? AND row NOTNULL"
        return bool(self._database.execute(query, [raw(name)]).fetchone())

    def record(self, rows: Iterable[tuple[str, ScanRow]]) -> None:
        with self._changing() as database:
            values = ((row.verdict, row.to_json(), raw(name)) for name, row in rows)
            database.executemany("UPDATE bundles SET verdict = ?, row = ? WHERE name = ?", values)

    def rows(self) -> Iterator[str]:
        """As JSON, by name."""
        return (row for (row,) in self._database.execute("SELECT row FROM bundles ORDER BY name"))

    def close(self) -> None:
        """A scan that judged nothing leaves nothing."""
        with contextlib.closing(self._database), contextlib.suppress(sqlite3.Error):
            if not self._database.execute("SELECT 1 FROM bundles WHERE row NOTNULL").fetchone():
                for suffix in ("-wal", ""):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database:
                yield self._database
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise UsageError(f"another scan is using {self._path}") from None
            is_damaged = error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CORRUPT")
            advice = "; remove it, and give --fresh" * is_damaged
            raise UsageError(f"cannot use {self._path}: {error}{advice}") from None
