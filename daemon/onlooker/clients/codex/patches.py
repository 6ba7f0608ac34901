"""A patch as claims. The client logs a unified diff of what it really did to each file."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from onlooker.clients import calls
from onlooker.clients.claims import (
    Claim,
    Diff,
    FileDelete,
    FileWrite,
    NewContent,
    RefusedWrite,
    UnknownCall,
)
from onlooker.clients.codex.calls import CodexCall, path_of
from onlooker.clients.patch_language import Section, sections
from onlooker.protocols.json_documents import Document, mapping, string

_SUCCESS = "Success. Updated the following files"
_KINDS = ("add", "update", "delete")


def claims(call: CodexCall) -> Iterator[Claim]:
    for number, claim in enumerate(_claims(call)):
        yield replace(claim, id=f"{call.id} #{number}") if number else claim


def _claims(call: CodexCall) -> Iterator[Claim]:
    changes, shown = mapping(call.item.get("changes")), string(call.output)
    patch, is_told_done = string(call.arguments.get("cmd", call.input)), _SUCCESS in shown[:200]
    if not call.item:  # as in a legacy rollout, or for a patch that was refused
        result = None if call.is_unanswered else calls.Result("done" if is_told_done else "failed")
        asked = calls.Call(call.id, call.name, {"patch": patch}, call.line, "", call.turn, call.cwd)
        yield from calls.claims_for(asked, "patch", result)
        return
    is_done = call.item.get("status") == "completed"
    if not call.is_unanswered and is_done != is_told_done:
        yield UnknownCall(**call.fields(tool="a patch whose result differs from its record"))
    if is_done and call.input is not None and not _is_as_asked(sections(patch), changes):
        yield UnknownCall(**call.fields(tool="a patch other than its call's"))
    for path, change in changes.items():
        if is_done:
            yield from _done(call, path_of(path), mapping(change))
        else:
            paths = filter(None, map(path_of, (path, mapping(change).get("move_path"))))
            yield from (RefusedWrite(**call.fields(path=each, cwd=call.cwd)) for each in paths)


def _is_as_asked(asked: list[Section], changes: Document) -> bool:
    """The client matches old lines loosely, but adds the new ones as they were given."""
    names = {posixpath.basename(path_of(path)) for path in changes}
    texts = (
        change.get("unified_diff", change.get("content"))
        for change in map(mapping, changes.values())
    )
    told = "\n".join(map(string, texts))
    chunks = (chunk for section in asked for chunk in section.chunks)
    added = {line.strip() for c in chunks for line in {*c.new} - {*c.old}}
    is_placed = {posixpath.basename(section.path) for section in asked} == names
    return is_placed and all(line in told for line in added)


def _done(call: CodexCall, path: str, change: Document) -> Iterator[Claim]:
    place, kind = call.fields(path=path, cwd=call.cwd), change.get("type")
    text = change.get("unified_diff" if kind == "update" else "content")
    if kind not in _KINDS or not isinstance(text, str):
        yield UnknownCall(**call.fields(tool="a kind of change to a file"))
    elif kind == "delete":
        yield FileDelete(**place, before=text)
    elif kind == "add":
        yield FileWrite(**place, edits=(NewContent(text),), form="exact")
    else:
        edits, target = (Diff(text, is_whole=True),), path_of(change.get("move_path"))
        if target and posixpath.normpath(target) != posixpath.normpath(path):
            yield FileWrite(**call.fields(path=target), edits=edits, source=path)
            yield FileDelete(**place)
        else:
            yield FileWrite(**place, edits=edits, as_change=True)
