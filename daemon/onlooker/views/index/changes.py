"""The table of changes to files, each with the content before and after it."""

from collections.abc import Iterator
from typing import Any

from onlooker.judge.judgement import Judgement
from onlooker.observed.entities import Change, Node
from onlooker.observed.files.tree import is_within
from onlooker.views.claim_links import Owners
from onlooker.views.index.tables import Tables

_VERSIONS = 32
"""Kept from each end of a file's history. Each is rebuilt from the start, so all would be slow."""
_MAX_CHANGES = 20_000
_MAX_SIZE = 128 << 20
_LEFT_OUT = "This version is not in the index. `onlooker cat --at` rebuilds it."


def rows(tables: Tables, judgement: Judgement, owners: Owners) -> Iterator[dict[str, Any]]:
    changes, text = judgement.run.files.changes, tables.masker.text
    disclosures = {change: judgement.attribution.of_change(change) for change in changes}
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
            "time": owners.seconds(change.at.time),
            "process": owners.processes[change.process],
            "kind": change.kind,
            "path": text(change.path),
            "source": text(change.source) if change.source else None,
            "size": change.size,
            "created": change.created and not change.displaced,
            "in_workspace": change in inside,
            "draft": _is_draft(change),
            "plumbing": change not in inside and _is_plumbing(change, judgement),
            "disclosure": disclosures[change],
            "claim": owners.of_change(change),
        } | _versions(change, change in chosen, tables, judgement)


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


def _versions(
    change: Change, is_chosen: bool, tables: Tables, judgement: Judgement
) -> dict[str, Any]:
    def content(node: Node | None, until: int) -> int | None:
        if node is None or not node.is_regular:
            return None
        if not is_chosen or change.size > _MAX_SIZE:
            return tables.keep_none(_LEFT_OUT)
        return tables.keep_file(judgement.run.versions.content(node, until))

    node, seq = change.node, change.at.seq
    if change.kind == "write":
        before = None if change.created else content(node, seq - 1)
        return {"before": before, "after": content(node, change.last)}
    if change.kind in ("rename", "link"):
        return {"before": content(change.displaced, seq), "after": content(node, seq)}
    return {"before": content(node, seq)} if change.kind == "delete" else {}
