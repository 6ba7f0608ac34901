"""The table of changes to files, each with the content before and after it."""

from collections.abc import Iterator

from onlooker.bundle.decode import JOINED
from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import Kind
from onlooker.judge.judgement import Judgement
from onlooker.observed.entities import Change, Node
from onlooker.observed.files.tree import is_within
from onlooker.views.claim_links import ClaimLinks
from onlooker.views.index.lazy_rows import MAX_CONTENT
from onlooker.views.index.tables import Row, Tables

_VERSIONS = 32
"""Kept from each end of a file's history. Each is rebuilt from the start, so all would be slow."""
_MAX_CHANGES = 20_000
_MAX_SIZE = 128 << 20
_LEFT_OUT = "This version is not in the index. `onlooker cat --at` rebuilds it."
_NEVER_SEEN = "The record does not tell whether another file had this name."
_GROWTH_POINTS = 200


def rows(tables: Tables, links: ClaimLinks) -> Iterator[Row]:
    judgement = links.judgement
    changes, text = judgement.run.files.changes, tables.masker.text
    disclosures = {change: links.disclosure(change) for change in changes}
    inside = {change for change in changes if is_within(change.path, judgement.run.workspace)}
    ranked = sorted(
        filter(_is_at_an_end, changes),
        key=lambda change: (disclosures[change] != "undisclosed", change not in inside),
    )
    chosen = set(ranked[:_MAX_CHANGES])
    # The workspace comes first, so that it has the room.
    order = sorted(enumerate(changes), key=lambda item: item[1] not in inside)
    for number, change in order:
        yield {
            "id": number,
            "seq": change.at.seq,
            "time": links.seconds(change.at.time),
            "ended": tables.time_of(change.last),
            "file": tables.file_number(change.node),
            "process": links.processes[change.process],
            "kind": change.kind,
            "path": text(change.path),
            "source": text(change.source) if change.source else None,
            "size": change.size,
            "created": change.created and not change.displaced,
            "in_workspace": change in inside,
            "draft": _is_draft(change),
            "plumbing": change not in inside and _is_plumbing(change, judgement),
            "disclosure": disclosures[change],
            "claim": links.of_change(change),
        } | _versions(change, change in chosen, tables, links)


def _is_at_an_end(change: Change) -> bool:
    history = change.node.changes
    return change in history[:_VERSIONS] or change in history[-_VERSIONS:]


def _is_draft(change: Change) -> bool:
    later = change.node.changes[:_VERSIONS]
    moves = (c for c in later if c.kind == "rename" and c.source == change.path)
    is_new = not change.node.existed and change.node.is_regular
    return is_new and any(c.process is change.process and c.at.seq > change.at.seq for c in moves)


def _is_plumbing(change: Change, judgement: Judgement) -> bool:
    role = judgement.attribution.role_at(change.process, change.at.seq)
    if not (role.call and role.client and role.first and role.first.images):
        return False
    shell = role.first.images[0]
    if change.node in (shell.stdout, shell.stderr):
        return True
    is_own = change.path.startswith(b"/proc/%d/" % change.process.pid)
    places = judgement.matcher.install(role.client).places
    return change.process is role.first and (is_own or places.is_own(change.path))


def _versions(change: Change, is_chosen: bool, tables: Tables, links: ClaimLinks) -> Row:
    run, node, seq = links.judgement.run, change.node, change.at.seq
    is_kept = is_chosen and change.size <= _MAX_SIZE

    def content(node: Node | None, until: int) -> int | None:
        if node is None or not node.is_regular:
            return None
        if not is_kept:
            return tables.keep_none(_LEFT_OUT)
        return tables.keep_file(run.versions.content(node, until))

    if change.kind == "write":
        before = None if change.created else content(node, seq - 1)
        can_grow = is_kept and node.is_regular and change.last > seq and change.size <= MAX_CONTENT
        growth = _growth(change, links) if can_grow else None
        return {"before": before, "after": content(node, change.last), "growth": growth}
    if change.kind in ("rename", "link"):
        before = content(change.displaced, seq)
        folder = run.files.names.get(change.path.rpartition(b"/")[0])
        is_unsurveyed = not is_within(change.path, run.workspace) and (not folder or folder.existed)
        if change.kind == "rename" and node.is_regular and not change.displaced and is_unsurveyed:
            before = tables.keep_none(_NEVER_SEEN)
        return {"before": before, "after": content(node, seq)}
    return {"before": content(node, seq)} if change.kind == "delete" else {}


def _growth(change: Change, links: ClaimLinks) -> list[tuple[float | None, int]] | None:
    """Times and sizes, if the file only grew, so that each version is the start of the last."""
    versions, node, seq = links.judgement.run.versions, change.node, change.at.seq
    if node.mappers or any(seq < edit.seq <= change.last for edit in node.edits):
        return None
    size = versions.content(node, seq).size
    sizes = {change.at.time: size}
    is_long = change.last - seq > _GROWTH_POINTS**2
    for event in versions.events(node, seq + 1, change.last, joins=is_long):
        if event.kind == Kind.READ:
            continue
        if not isinstance(event, Transfer) or event.position + event.at != size:
            return None
        size += event.length
        if not event.flags & JOINED:  # whose time is that of its first write
            sizes[event.time] = size
    points = list(sizes.items())[:: len(sizes) // _GROWTH_POINTS + 1]
    return [(links.seconds(time), size) for time, size in points]
