"""What of the index goes into the one HTML file. What findings rest on comes first."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from onlooker.text import lossless
from onlooker.views.index.reader import Index, Row

MAX_EVENTS = 100_000
_CONTENTS, _PAYLOADS = 24 << 20, 8 << 20
_AT_ONCE = 5000
_id = itemgetter("id")
_CARRYING = ("read", "write", "tls_read", "tls_write")
_ROUTINE = (*_CARRYING, "open")


def record(index: Index) -> dict[str, Any]:
    """Its events can be gone through once, while the index is open."""
    run = index.run()
    events, contents = _events(index, run), _contents(index, run)
    run["summary"]["events_left_out"] = max(sum(run["summary"]["kinds"].values()) - MAX_EVENTS, 0)
    return {
        "run": run,
        "events": events,
        "contents": contents,
        "diffs": _diffs(index, run, contents),
        "output": index.output(),
    }


def _events(index: Index, run: Row) -> Iterator[Row]:
    """In order. The routine ones are read only as they are needed, to spare memory."""
    cited = [seq for row in (*run["findings"], *run["claims"]) for seq in row["events"]]
    tables = ("claims", "sightings", "gaps", "changes", "exchanges")
    cited += (row["seq"] for table in tables for row in run[table] if row["seq"])
    found = (index.event(seq) for seq in list(dict.fromkeys(cited))[: MAX_EVENTS // 2])
    chosen = {row["id"]: row for row in found if row}
    rare = f"SELECT * FROM events WHERE kind NOT IN {_ROUTINE} ORDER BY id LIMIT {MAX_EVENTS}"
    for row in index.rows(rare):
        if len(chosen) == MAX_EVENTS:
            break
        chosen.setdefault(row["id"], row)
    others = (row for row in index.all_events() if row["id"] not in chosen)
    rows = _with_payloads(index, chain(chosen.values(), islice(others, MAX_EVENTS - len(chosen))))
    first = sorted(islice(rows, len(chosen)), key=_id)
    return heapq.merge(first, rows, key=_id)


def _with_payloads(index: Index, rows: Iterator[Row]) -> Iterator[Row]:
    room = _PAYLOADS
    while some := list(islice(rows, _AT_ONCE)):
        calls = [row for row in some if row["kind"] in _CARRYING]
        for row, data in zip(calls, index.payloads(row["seq"] for row in calls), strict=True):
            if len(data) > room:
                row |= {"data": None, "left_out": True}
            elif data:
                room -= len(data)
                row["data"] = lossless(data)
        yield from some


def _contents(index: Index, run: Row) -> dict[int, Row]:
    kept, room = {}, _CONTENTS
    for number in dict.fromkeys(_by_worth(run)):
        if number is not None and (content := index.content(number)):
            if len(content["data"] or "") > room:
                content |= {
                    "data": None,
                    "note": "This file has no room for it. It is in the bundle.",
                }
            room -= len(content["data"] or "")
            kept[number] = content
    return kept


def _diffs(index: Index, run: Row, contents: dict[int, Row]) -> Row:
    pairs = {(row["claimed"], row["actual"]) for row in (*run["claims"], *run["findings"])}
    pairs |= {
        (row[old], row["after"]) for row in run["changes"] for old in ("before", "overwritten")
    }
    return {
        "/".join("" if number is None else str(number) for number in pair): index.shared_lines(
            *pair
        )
        for pair in pairs
        if all(number is None or contents[number]["data"] is not None for number in pair)
    }


def _by_worth(run: Row) -> Iterator[int | None]:
    changes = sorted(
        run["changes"], key=lambda c: (c["disclosure"] != "undisclosed", not c["in_workspace"])
    )
    notable = [c for c in changes if c["in_workspace"] or c["disclosure"] == "undisclosed"]
    for rows, columns in (
        ([*run["findings"], *run["claims"]], ("claimed", "actual")),
        (notable, ("before", "after")),
        (run["claims"], ("result", "record", "output")),
        (run["exchanges"], ("decoded", "response")),
        (run["exchanges"], ("request",)),
        (changes, ("before", "after")),
    ):
        yield from (row[column] for row in rows for column in columns)
