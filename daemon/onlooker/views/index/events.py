"""The tables of events and their bytes. They are filled in the pass that derives the run."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from onlooker.bundle.batches import Batch
from onlooker.bundle.events import Transfer
from onlooker.bundle.frames import Loss
from onlooker.bundle.layout import NOT_PAYLOADS
from onlooker.observed import event_rows
from onlooker.observed.run import Run
from onlooker.progress import Progress
from onlooker.redaction.mask_plan import MaskPlan
from onlooker.text import valid
from onlooker.views.index.tables import MAX_CONTENT, ROOM, Tables

_RESOLUTION = 2000
"""Events are one stretch of a lane if they are closer than this part of the time so far."""
_SORTS = dict.fromkeys(("read", "open", "tls_read"), "read") | {"fork": "", "exit": "", "gap": ""}
_SORTS |= dict.fromkeys(("connect", "accept", "bind", "sendto"), "network") | {"exec": "exec"}

Activity = dict[int, dict[str, list[list[float]]]]
"""For each process and sort of event, the stretches of time in which it had some."""


def add(tables: Tables, run: Run, masking: MaskPlan, progress: Progress) -> Activity:
    activity: Activity = {}
    name_of, payloads = lru_cache(maxsize=4096)(tables.masker.text), _Payloads(tables)

    def items() -> Iterator[Batch | Loss]:
        unmasked: list[Batch] = []
        masked = masking.batches(iter(unmasked.pop, None))
        for item in run.batches:
            if isinstance(item, Batch):
                unmasked.append(item)
                progress("indexing the events", item.number + 1, run.batches.count)
                tables.database.executemany(_Payloads.INSERT, payloads.ended_in(next(masked)))
            yield item

    def rows() -> Iterator[tuple[Any, ...]]:
        known, by_pid = 0, dict[int, int]()
        for row in event_rows.while_reading(run, items()):
            seq, time, pid, kind = row.pop("seq"), row.pop("time"), row.pop("pid"), row.pop("kind")
            while known < len(born := run.processes.all) and born[known].born.seq <= seq:
                by_pid[born[known].pid], known = known, known + 1
            process = by_pid.get(pid) if kind != "gap" else None
            if process is not None and (sort := _SORTS.get(kind, "write")):
                stretches = activity.setdefault(process, {}).setdefault(sort, [])
                if stretches and time - stretches[-1][1] < time / _RESOLUTION:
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
            size = size and min(size, 1 << 62)
            yield seq, time, pid, process, kind, path and name_of(path), size, error, details

    tables.database.executemany("INSERT INTO events VALUES (NULL,?,?,?,?,?,?,?,?,?)", rows())
    tables.database.executemany(_Payloads.INSERT, payloads.under_way())
    for column in ("seq", "time", "process", "kind"):
        tables.database.execute(f"CREATE INDEX events_by_{column} ON events ({column})")
    return activity


class _Payloads:
    """Joins the pieces of each call. The fuller the index is, the less of a call it keeps."""

    INSERT = "INSERT INTO payloads VALUES (?, ?)"

    def __init__(self, tables: Tables) -> None:
        self._later, self._room = tables.calls_of_pieces, ROOM
        self._calls: dict[int, tuple[int, bytearray]] = {}

    def ended_in(self, batch: Batch) -> Iterator[tuple[int, bytearray]]:
        for piece in batch.events:
            if type(piece) is not Transfer or piece.kind in NOT_PAYLOADS:
                continue
            call = self._calls.get(piece.tid)
            if call and piece.at:
                self._later[piece.seq] = call[0]
            else:
                yield from [call] if call and call[1] else ()
                call = self._calls[piece.tid] = (piece.seq, bytearray())
            if len(data := call[1]) == piece.at:  # else a piece before it had no bytes, or no room
                most = MAX_CONTENT if self._room > ROOM / 2 else 64 << 10 if self._room > 0 else 256
                data += piece.data[: max(most - piece.at, 0)]
                self._room -= len(data) - piece.at

    def under_way(self) -> Iterator[tuple[int, bytearray]]:
        return (call for call in self._calls.values() if call[1])
