"""A user's SQL against the index. It can read, and nothing else."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from onlooker.errors import UsageError
from onlooker.text import lossless
from onlooker.views.index.reader import connect

_ALLOWED = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
)
_STEPS = 100_000


def select(index: Path, sql: str) -> Iterator[list[object]]:
    """The names of the columns, and then each row."""
    with contextlib.closing(connect(index)) as database:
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
