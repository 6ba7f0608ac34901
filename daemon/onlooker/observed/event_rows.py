"""The record as plain dictionaries, one for each call, with paths as they were at that moment."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from onlooker.bundle.decode import JOINED, is_call
from onlooker.bundle.event_batches import Batch
from onlooker.bundle.events import Copy, Event, Exec, Name, Open, RouteEvent, Socket, Task, Transfer
from onlooker.bundle.frames import Loss
from onlooker.bundle.layout import NO_BYTES, Flag, Kind, Route
from onlooker.bundle.reader import BundleReader
from onlooker.observed import connections
from onlooker.observed.entities import Image, Moment, Node
from onlooker.observed.errnos import error_name
from onlooker.observed.files import operations
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run
from onlooker.text import lossless

Row = dict[str, Any]
_DESCRIPTIONS = (Kind.FILE, Kind.SOCKET, Kind.ARGUMENTS)
KINDS = (*(kind.name.lower() for kind in Kind if kind not in _DESCRIPTIONS), "gap")

_PLAIN = {int(Kind.READ): "read", int(Kind.WRITE): "write"}
_DOUBTFUL = (NO_BYTES & ~Flag.WITHHELD) | Flag.UNCERTAIN
_REMOVE_FOLDER = 0x200
_ACCESS = ("read", "write", "read-write", "read-write")


def rows(bundle: BundleReader) -> Iterator[Row]:
    run = Run(bundle)
    return while_reading(run, run.batches)


def while_reading(run: Run, items: Iterable[Batch | Loss]) -> Iterator[Row]:
    """Feed a new run its whole record, and close it. Joined writes get no row."""
    gaps = run.gaps.fresh = []
    # An exec is listed once its arguments have come, and later events wait behind it.
    waiting: list[tuple[Row, Image | None]] = []
    for item in items:
        for step in [item] if isinstance(item, Loss) else _steps(item):
            if isinstance(step, Loss):
                run.feed(step)
            elif isinstance(step, Batch):
                waiting += ((row, None) for row in _plain_rows(step, run))
            else:
                assert isinstance(item, Batch)
                waiting += _describe(step, item.number, run)
            waiting += ((_gap_row(gap, run), None) for gap in gaps)
            gaps.clear()
            if not run.processes.awaits_arguments or len(waiting) > 10_000:
                yield from _finished(waiting)
    run.close()
    waiting += ((_gap_row(gap, run), None) for gap in gaps)
    yield from _finished(waiting)


def _steps(batch: Batch) -> Iterator[Batch | Event]:
    """Reads and writes that can open no gap are taken many at a time, which is far quicker."""
    for is_plain, events in groupby(batch.events, _is_plain):
        stretch = list(events)
        yield from [Batch(batch.number, stretch)] if is_plain else stretch


def _is_plain(event: Event) -> bool:
    return event.kind in _PLAIN and not event.flags & _DOUBTFUL


def _plain_rows(batch: Batch, run: Run) -> Iterator[Row]:
    run.feed(batch)
    places: dict[bytes, Row] = {}
    for event in batch.events:
        if type(event) is not Transfer or event.at or event.flags & JOINED:
            continue
        if event.file not in places:
            places[event.file] = _place(run.files.by_id[event.file])
        row: Row = {"seq": event.seq, "time": seconds(event.time, run), "pid": event.pid}
        row |= {"kind": _PLAIN[event.kind], **places[event.file], "size": max(event.result, 0)}
        if event.position >= 0:
            row["position"] = event.position
        row["error"] = error_name(-event.result)
        yield row


def seconds(time: int, run: Run) -> float:
    return round((time - run.manifest.started) / 1e9, 6)


def _finished(waiting: list[tuple[Row, Image | None]]) -> Iterator[Row]:
    for row, image in waiting:
        if image:
            row["argv"] = [lossless(argument) for argument in image.argv]
            variables = reversed(image.variables().items())
            row["environment"] = {lossless(name): lossless(value) for name, value in variables}
        yield row
    waiting.clear()


def _gap_row(gap: Gap, run: Run) -> Row:
    time = seconds(gap.interval[1] if gap.interval else run.now.time, run)
    row = {"seq": run.now.seq, "time": time, "pid": 0, "kind": "gap", "reason": gap.reason}
    path = lossless(gap.object) or None
    return row | {"path": path, "range": gap.range, "count": gap.count, "matters": gap.matters}


def _describe(event: Event, batch: int, run: Run) -> list[tuple[Row, Image | None]]:
    before = _name_fields(event, run) if isinstance(event, Name) else {}
    run.feed(Batch(batch, [event]))
    if not is_call(event):
        return []
    row: Row = {"seq": event.seq, "time": seconds(event.time, run), "pid": event.pid}
    row |= {"kind": Kind(event.kind).name.lower()} | before | _fields(event, run)
    if not isinstance(event, Task | Exec):
        row.setdefault("error", error_name(-event.result))
    is_exec = isinstance(event, Exec)
    return [(row, run.processes.by_pid[event.pid].images[-1] if is_exec else None)]


def _fields(event: Event, run: Run) -> Row:
    process, files = run.processes.by_pid[event.pid], run.files
    at = Moment(event.seq, event.time)
    match event:
        case Transfer() if event.kind >= Kind.TLS_READ:
            return {"size": event.result}
        case Transfer():
            row = _place(files.node(event.file, at)) | {"size": max(event.result, 0)}
            return row | ({"position": event.position} if event.position >= 0 else {})
        case Task() if event.kind == Kind.FORK:
            return {"parent": event.parent}
        case Task():
            left = {"threads_left": event.threads, "descriptors_left": event.descriptors}
            ending = {"exit_code": process.exit_code, "signal": process.signal}
            return ending | {name: count for name, count in left.items() if count}
        case Exec():
            path, asked, cwd = map(lossless, event.strings[:3])
            return {"path": path, "asked": asked, "cwd": cwd or "/", "uid": event.euid}
        case Open():
            found, name = event.strings[:2]
            if event.fd < 0:
                found = files.names.resolve(found, name, follow=False)
            row = {"path": lossless(found) or "/", "asked": lossless(name)}
            created = bool(event.flags & Flag.CREATED)
            return row | {"access": _ACCESS[event.open_flags & 3], "created": created}
        case Copy():
            source = lossless(files.node(event.source, at).path)
            row = {"source": source, "size": event.length, "route": Route(event.route).name.lower()}
            return _place(files.node(event.file, at)) | row
        case Socket():
            seen = connections.describe(event, process)
            row = {"family": seen.family, "address": seen.address, "port": seen.port}
            return row | {"error": error_name(seen.error)}
        case RouteEvent():
            row = {"route": Route(event.route).name.lower(), "value": event.value}
            return row | ({"target": event.target} if event.kind == Kind.ACTION else {})
    return {}


def _place(node: Node) -> Row:
    is_file = node.named or node.is_regular
    return {"path" if is_file else "peer": lossless(node.path)}


def _name_fields(event: Name, run: Run) -> Row:
    path, second = map(lossless, operations.paths_of(event, run.files))
    row: Row = {"path": path}
    if event.kind in (Kind.RENAME, Kind.LINK, Kind.SYMLINK):
        row["target"] = second
    elif event.kind == Kind.UNLINK and event.options & _REMOVE_FOLDER:
        row["kind"] = "rmdir"
    elif event.kind in (Kind.CHMOD, Kind.MKDIR):
        row["mode"] = f"{event.value & 0o7777:04o}"
    elif event.kind == Kind.TRUNCATE:
        row["size"] = event.value
    return row
