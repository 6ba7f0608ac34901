"""The table of events. Of a series of writes it lists the first and the last."""

import json
import pickle
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import IO, Any

from onlooker.bundle.decode import JOINED
from onlooker.bundle.event_batches import Batch
from onlooker.bundle.events import FileId, Transfer
from onlooker.bundle.frames import Loss
from onlooker.bundle.layout import NOT_PAYLOADS
from onlooker.observed import event_rows
from onlooker.observed.run import Run
from onlooker.progress import Progress
from onlooker.text import valid
from onlooker.views.index.lazy_rows import INSERT_EVENT
from onlooker.views.index.tables import Tables

_RESOLUTION = 2000
"""Events are one stretch of a lane if they are closer than this part of the time so far."""
_SORTS = dict.fromkeys(("read", "open", "tls_read"), "read") | {"fork": "", "exit": "", "gap": ""}
_SORTS |= dict.fromkeys(("connect", "accept", "bind", "sendto"), "network") | {"exec": "exec"}
_AT_ONCE = 4096

Activity = dict[int, dict[str, list[list[float]]]]
"""For each process and sort of event, the stretches of time in which it had some."""


class Listing:
    """Events are described as the run is read. They wait in `spool` until its secrets are known."""

    def __init__(self, run: Run, spool: IO[bytes]) -> None:
        self._run, self._spool, self._parts = run, spool, 0
        self._series: dict[int, int] = {}
        """For the last write of each, its first."""
        self._unlisted: dict[int, int] = {}
        """How many writes are left out just before an event."""
        self._calls: dict[int, int] = {}
        self._calls_of_pieces: dict[int, int] = {}

    def read(self, progress: Progress) -> None:
        rows = event_rows.while_reading(self._run, self._items(progress))
        while some := list(islice(rows, _AT_ONCE)):
            pickle.dump(some, self._spool)
            self._parts += 1

    def _items(self, progress: Progress) -> Iterator[Batch | Loss]:
        for item in self._run.batches.fresh(joins=True):
            if isinstance(item, Batch):
                progress("reading the record", item.number + 1, self._run.batches.count)
                self._note(item)
            yield item

    def _note(self, batch: Batch) -> None:
        latest: dict[FileId, int] = {}
        under_way: dict[FileId, int] = {}
        listed = 0
        for event in batch.events:
            if event.flags & JOINED:
                assert type(event) is Transfer
                under_way[event.file] = latest[event.file]
                continue
            if listed and event.seq > listed + 1:
                self._unlisted[event.seq] = event.seq - listed - 1
            listed = event.seq
            if type(event) is not Transfer or event.kind in NOT_PAYLOADS:
                continue
            latest[event.file] = event.seq
            if event.file in under_way:
                self._series[event.seq] = under_way.pop(event.file)
            if event.at and event.tid in self._calls:
                self._calls_of_pieces[event.seq] = self._calls[event.tid]
            else:
                self._calls[event.tid] = event.seq

    def add_to(self, tables: Tables) -> Activity:
        activity: Activity = {}
        database, tables.calls_of_pieces = tables.database, self._calls_of_pieces
        database.executemany(INSERT_EVENT, self._rows(tables, activity))
        for column in ("seq", "time", "process", "kind"):
            database.execute(f"CREATE INDEX events_by_{column} ON events ({column})")
        series = """INSERT INTO series SELECT first.id, last.id, first.seq, last.seq, first.time,
            last.time, first.process, first.pid, first.path
            FROM events AS last INDEXED BY events_by_seq, events AS first INDEXED BY events_by_seq
            WHERE (last.seq, last.kind, first.seq, first.kind) = (?, 'write', ?, 'write')"""
        database.executemany(series, self._series.items())
        database.executemany("INSERT INTO batches VALUES (?, ?, ?)", self._run.batches.places)
        return activity

    def _rows(self, tables: Tables, activity: Activity) -> Iterator[tuple[Any, ...]]:
        name_of, born = lru_cache(maxsize=4096)(tables.masker.text), self._run.processes.all
        number, known, by_pid = 0, 0, dict[int, int]()
        self._spool.seek(0)
        for row in (row for _ in range(self._parts) for row in pickle.load(self._spool)):
            seq, time, pid, kind = row.pop("seq"), row.pop("time"), row.pop("pid"), row.pop("kind")
            number += 1 + self._unlisted.pop(seq, 0)
            while known < len(born) and born[known].born.seq <= seq:
                by_pid[born[known].pid], known = known, known + 1
            process = by_pid.get(pid) if kind != "gap" else None
            if process is not None and (sort := _SORTS.get(kind, "write")):
                stretches = activity.setdefault(process, {}).setdefault(sort, [])
                is_near = stretches and time - stretches[-1][1] < time / _RESOLUTION
                if is_near or seq in self._series:
                    stretches[-1][1] = max(time, stretches[-1][0])
                else:
                    stretches.append([time, time])
            path = row.pop("path", None) or row.pop("peer", None)
            size, error = row.pop("size", None), row.pop("error", None)
            if len(row) == 1 and "position" in row:  # as for nearly every event
                details = f'{{"position": {row["position"]}}}'
            else:
                details = valid(json.dumps(tables.masker.row(row), ensure_ascii=False))
                details = details if "\\x" not in details else json.dumps(row)
            size, path = size and min(size, 1 << 62), path and name_of(path)
            yield number, seq, time, pid, process, kind, path, size, error, details
