"""The record as plain dictionaries, one for each call, with paths as they were at that moment."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from onlooker.evidence.batches import Batch, Batches
from onlooker.evidence.decode import is_call
from onlooker.evidence.events import Copy, Detour, Event, Exec, Name, Open, Socket, Task, Transfer
from onlooker.evidence.frames import Loss
from onlooker.evidence.layout import NO_BYTES, Flag, Kind, Route
from onlooker.facts import connections, naming
from onlooker.facts.closing import close
from onlooker.facts.errnos import error_name
from onlooker.facts.gaps import Gap
from onlooker.facts.ledger import Facts
from onlooker.facts.model import Image, Moment, Node
from onlooker.facts.rebuild import Rebuilder
from onlooker.text import lossless

Row = dict[str, Any]
_DESCRIPTIONS = (Kind.FILE, Kind.SOCKET, Kind.ARGUMENTS)
KINDS = (*(kind.name.lower() for kind in Kind if kind not in _DESCRIPTIONS), "gap")

_PLAIN = {int(Kind.READ): "read", int(Kind.WRITE): "write"}
_DOUBTFUL = (NO_BYTES & ~Flag.WITHHELD) | Flag.UNCERTAIN
_REMOVE_FOLDER = 0x200
_ACCESS = ("read", "write", "read-write", "read-write")


def rows(batches: Batches) -> Iterator[Row]:
    facts = Facts(batches)
    gaps = facts.gaps.fresh = []
    # An exec is listed once its arguments have come, and later events wait behind it.
    waiting: list[tuple[Row, Image | None]] = []
    for item in batches:
        for step in [item] if isinstance(item, Loss) else _steps(item):
            if isinstance(step, Loss):
                facts.feed(step)
            elif isinstance(step, Batch):
                waiting += ((row, None) for row in _plain_rows(step, facts))
            else:
                assert isinstance(item, Batch)
                waiting += _describe(step, item.number, facts)
            waiting += ((_gap_row(gap, facts), None) for gap in gaps)
            gaps.clear()
            if not facts.processes.awaits_arguments or len(waiting) > 10_000:
                yield from _finished(waiting)
    close(facts, Rebuilder(facts))
    waiting += ((_gap_row(gap, facts), None) for gap in gaps)
    yield from _finished(waiting)


def _steps(batch: Batch) -> Iterator[Batch | Event]:
    """Reads and writes that can open no gap are taken many at a time, which is far quicker."""
    for is_plain, events in groupby(batch.events, _is_plain):
        run = list(events)
        yield from [Batch(batch.number, run)] if is_plain else run


def _is_plain(event: Event) -> bool:
    return event.kind in _PLAIN and not event.flags & _DOUBTFUL


def _plain_rows(batch: Batch, facts: Facts) -> Iterator[Row]:
    facts.feed(batch)
    places: dict[bytes, Row] = {}
    for event in batch.events:
        if type(event) is not Transfer or event.at:
            continue
        if event.file not in places:
            places[event.file] = _place(facts.files.by_id[event.file])
        row: Row = {"seq": event.seq, "time": seconds(event.time, facts), "pid": event.pid}
        row |= {"kind": _PLAIN[event.kind], **places[event.file], "size": max(event.result, 0)}
        if event.position >= 0:
            row["position"] = event.position
        row["error"] = error_name(-event.result)
        yield row


def seconds(time: int, facts: Facts) -> float:
    return round((time - facts.manifest.started) / 1e9, 6)


def _finished(waiting: list[tuple[Row, Image | None]]) -> Iterator[Row]:
    for row, image in waiting:
        if image:
            row["argv"] = [lossless(argument) for argument in image.argv]
            variables = reversed(image.variables().items())
            row["environment"] = {lossless(name): lossless(value) for name, value in variables}
        yield row
    waiting.clear()


def _gap_row(gap: Gap, facts: Facts) -> Row:
    time = seconds(gap.interval[1] if gap.interval else facts.now.time, facts)
    row = {"seq": facts.now.seq, "time": time, "pid": 0, "kind": "gap", "reason": gap.reason}
    path = lossless(gap.object) or None
    return row | {"path": path, "range": gap.range, "count": gap.count, "matters": gap.matters}


def _describe(event: Event, batch: int, facts: Facts) -> list[tuple[Row, Image | None]]:
    before = _name_fields(event, facts) if isinstance(event, Name) else {}
    facts.feed(Batch(batch, [event]))
    if not is_call(event):
        return []
    row: Row = {"seq": event.seq, "time": seconds(event.time, facts), "pid": event.pid}
    row |= {"kind": Kind(event.kind).name.lower()} | before | _fields(event, facts)
    if not isinstance(event, Task | Exec):
        row.setdefault("error", error_name(-event.result))
    is_exec = isinstance(event, Exec)
    return [(row, facts.processes.by_pid[event.pid].images[-1] if is_exec else None)]


def _fields(event: Event, facts: Facts) -> Row:
    process, files = facts.processes.by_pid[event.pid], facts.files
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
        case Detour():
            row = {"route": Route(event.route).name.lower(), "value": event.value}
            return row | ({"target": event.target} if event.kind == Kind.ACTION else {})
    return {}


def _place(node: Node) -> Row:
    is_file = node.named or node.is_regular
    return {"path" if is_file else "peer": lossless(node.path)}


def _name_fields(event: Name, facts: Facts) -> Row:
    path, second = map(lossless, naming.paths_of(event, facts.files))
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
