"""A user's SQL against the index. It can read, and nothing else."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from onlooker.bundle.pack import new_file
from onlooker.errors import UsageError
from onlooker.text import lossless
from onlooker.views.index.reader import Index, connect

_ALLOWED = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
)
_STEPS = 100_000


def _holding(index: Index, sql: str) -> Path:
    """The index, or a copy that has all the rows of the tables that the query may name."""
    payloads = "payloads" in sql
    if not payloads and not ("events" in sql and index.rows("SELECT 1 FROM series LIMIT 1")):
        return index.path
    path = index.path.with_suffix(".payloads.copy" if payloads else ".events.copy")
    if not path.exists():
        with new_file(path, replace=True) as draft:
            index.copy_to(draft, payloads)
    return path


def select(index: Index, sql: str) -> Iterator[list[object]]:
    """The names of the columns, and then each row."""
    with contextlib.closing(connect(_holding(index, sql.lower()))) as database:
        tables = [
            name
            for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        # Their first use declares a table, which would be refused below.
        database.execute("SELECT * FROM json_each('[]'), json_tree('[]')")
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _ALLOWED else sqlite3.SQLITE_DENY
        )
        database.set_progress_handler(lambda: 0, _STEPS)  # so that Ctrl-C is noticed
        database.text_factory = lossless
        try:
            cursor = database.execute(sql)
            if cursor.description is None:
                raise UsageError("give a SELECT statement")
            yield [column[0] for column in cursor.description]
            for row in cursor:
                yield [lossless(value) if isinstance(value, bytes) else value for value in row]
        except (sqlite3.Error, ValueError) as error:
            cause = str(error)
            if cause == "interrupted":
                raise KeyboardInterrupt from None
            hint = f"; the tables are {', '.join(tables)}" * cause.startswith("no such table")
            hint += "; a query can only read" * ("authoriz" in cause)
            raise UsageError(f"the query failed: {cause}{hint}") from None
