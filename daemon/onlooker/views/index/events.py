"""The tables of events and their bytes."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from onlooker.bundle.batches import Batch
from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import Kind
from onlooker.bundle.reader import BundleReader
from onlooker.observed import event_rows
from onlooker.observed.entities import Process
from onlooker.progress import Progress
from onlooker.rules.facts import valid
from onlooker.views.index.tables import ROOM, Tables

_PAYLOAD, _SHORT_PAYLOAD = 64 << 10, 256
_MARKS = 4000
"""To a lane, at most."""
_SORTS = dict.fromkeys(("read", "open", "tls_read"), "read") | {"fork": "", "exit": "", "gap": ""}
_SORTS |= dict.fromkeys(("connect", "accept", "bind", "sendto"), "network") | {"exec": "exec"}

Marks = dict[int, dict[str, list[list[float]]]]


def add_events(
    tables: Tables,
    bundle: BundleReader,
    processes: dict[Process, int],
    duration: float,
    last: int,
    progress: Progress,
) -> Marks:
    """Returns when each process was busy, for the timeline."""
    marks: Marks = {}
    births = {process.born.seq: number for process, number in processes.items()}
    current = {process.pid: number for process, number in reversed(processes.items())}
    resolution, name_of = duration / _MARKS, lru_cache(maxsize=4096)(tables.masker.text)

    def rows() -> Iterator[tuple[Any, ...]]:
        for row in event_rows.rows(bundle):
            seq, time, pid, kind = row.pop("seq"), row.pop("time"), row.pop("pid"), row.pop("kind")
            if kind == "fork" and seq in births:
                current[pid] = births[seq]
            process = current.get(pid) if kind != "gap" else None
            if process is not None and (sort := _SORTS.get(kind, "write")):
                stretches = marks.setdefault(process, {}).setdefault(sort, [])
                if stretches and time - stretches[-1][1] < resolution:
                    stretches[-1][1] = max(time, stretches[-1][0])
                else:
                    stretches.append([time, time])
            if not seq & 0x3FFF:
                progress("indexing the events", seq, last)
            path = row.pop("path", None) or row.pop("peer", None)
            size, error = row.pop("size", None), row.pop("error", None)
            if len(row) == 1 and "position" in row:  # as for nearly every event
                details = f'{{"position": {row["position"]}}}'
            else:
                details = valid(json.dumps(tables.masker.row(row), ensure_ascii=False))
                details = details if "\\x" not in details else json.dumps(row)
            size = size and min(size, 1 << 62)
            yield seq, time, pid, process, kind, path and name_of(path), size, error, details

    tables.database.executemany("INSERT INTO events VALUES (NULL,?,?,?,?,?,?,?,?,?)", rows())
    for column in ("seq", "time", "process", "kind"):
        tables.database.execute(f"CREATE INDEX events_by_{column} ON events ({column})")
    return marks


def add_payloads(tables: Tables, batches: Iterable[Batch]) -> dict[int, int]:
    """Returns the call of each piece that is not its call's first."""
    later: dict[int, int] = {}

    def rows() -> Iterator[tuple[int, bytes]]:
        room, calls = ROOM, dict[int, tuple[int, bytes]]()
        for batch in batches:
            for piece in batch.events:
                if type(piece) is not Transfer or piece.kind == Kind.ARGUMENTS:
                    continue
                seq, data = calls.pop(piece.tid, (piece.seq, b""))
                if not piece.at:
                    yield from [(seq, data)] if data else ()
                    seq, data = piece.seq, b""
                elif seq != piece.seq:
                    later[piece.seq] = seq
                if len(data) == piece.at:  # else a piece before it had no bytes, or no room
                    taken = piece.data[
                        : max((_PAYLOAD if room > 0 else _SHORT_PAYLOAD) - piece.at, 0)
                    ]
                    data, room = data + taken, room - len(taken)
                calls[piece.tid] = (seq, data)
        yield from (call for call in calls.values() if call[1])

    tables.database.executemany("INSERT INTO payloads VALUES (?, ?)", rows())
    return later
