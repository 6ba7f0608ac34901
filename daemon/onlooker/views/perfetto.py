"""A run in the JSON trace format that Perfetto opens: a track for each process, and the log's."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from onlooker.views.index.reader import Index, Row

_LOG = 1 << 30
"""No pid is this high."""


def write(index: Index, file: TextIO) -> None:
    file.write('{"displayTimeUnit": "ms", "traceEvents": [')
    for number, event in enumerate(_events(index)):
        file.write(("," if number else "") + "\n" + json.dumps(event))
    file.write("\n]}\n")


def _events(index: Index) -> Iterator[Row]:
    run = index.run()
    end, processes = run["summary"]["duration"], run["processes"]
    yield _named(_LOG, f"The log ({run['summary']['verdict']})")
    for process in (process for process in processes if process["born"] is not None):
        pid, name = process["pid"], process["program"].rpartition("/")[2]
        details = _some(process, "command", "cwd", "exit_code", "disclosure", "claim")
        yield _named(pid, name)
        yield _at(process["born"], pid, "X", "process", name, details) | {
            "dur": _micros((process["ended"] or end) - process["born"])
        }
    for claim in (claim for claim in run["claims"] if claim["began"] is not None):
        name = f"{claim['tool']}: {claim['subject'][:80]}"
        details = _some(claim, "subject", "outcome", "fact", "line")
        yield from _stretch(claim["began"], claim["time"], "claim", claim["id"], name, details)
    for exchange in (each for each in run["exchanges"] if each["time"] is not None):
        details = _some(exchange, "protocol", "host", "status", "seq")
        since, until = exchange["time"], exchange["ended"]
        yield from _stretch(since, until, "exchange", exchange["id"], exchange["title"], details)
    for gap in run["gaps"]:
        since, until = (0, end) if gap["since"] is None else (gap["since"], gap["until"])
        details = _some(gap, "object", "matters", "count")
        yield from _stretch(since, until, "gap", gap["id"], gap["reason"], details)
    for finding in run["findings"]:
        details = _some(finding, "summary", "severity", "events")
        yield _at(finding["time"] or 0, _LOG, "i", "finding", finding["rule"], details) | {"s": "g"}
    for row in (row for row in index.all_events() if row["kind"] != "gap"):
        details = _some(row, "seq", "path", "size", "error") | row["details"]
        details.pop("environment", None)
        yield _at(row["time"], row["pid"], "i", "kernel", row["kind"], details) | {"s": "t"}


def _named(pid: int, name: str) -> Row:
    return {"ph": "M", "name": "process_name", "pid": pid, "tid": pid, "args": {"name": name}}


def _at(time: float, pid: int, phase: str, category: str, name: str, details: Row) -> Row:
    place = {"ts": _micros(time), "pid": pid, "tid": pid}
    return {"ph": phase, "cat": category, "name": name, "args": details} | place


def _stretch(
    since: float, until: float | None, category: str, number: int, name: str, details: Row
) -> Iterator[Row]:
    """As a pair of asynchronous events, since these may overlap."""
    key = {"id": f"{category} {number}"}
    yield _at(since, _LOG, "b", category, name, details) | key
    yield _at(max(until or since, since), _LOG, "e", category, name, {}) | key


def _micros(seconds: float) -> int:
    return max(round(seconds * 1e6), 0)


def _some(row: Row, *keys: str) -> dict[str, Any]:
    return {key: row[key] for key in keys if row[key] is not None}
