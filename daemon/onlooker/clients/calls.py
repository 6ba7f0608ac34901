"""A tool call with its result, as any client logs one, and the claims that it amounts to."""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from onlooker.clients import claims
from onlooker.clients.claims import Claim, Edit, Shown
from onlooker.clients.patch_language import sections
from onlooker.protocols.json_documents import Document, mapping, mappings, string

Kind = Literal[
    "command", "read", "write", "edit", "cell", "patch", "grep", "glob", "list", "fetch", "mcp",
    "other", "unknown",
]  # fmt: skip
"""`other` changes only the conversation. A sub-agent's own calls are in the log as calls."""

ARGUMENTS = {
    "command": ("command", "cmd"),
    "folder": ("workdir", "dir_path", "directory", "cwd"),
    "path": ("file_path", "filePath", "notebook_path", "absolute_path", "path", "dir_path"),
    "content": ("content", "file_text", "contents", "new_source"),
    "old": ("old_string", "oldString", "old_str", "old_text"),
    "new": ("new_string", "newString", "new_str", "new_text"),
    "all": ("replace_all", "replaceAll", "allow_multiple"),
    "patch": ("patchText", "patch"),
    "pattern": ("pattern",),
    "url": ("url",),
    "first line": ("offset", "start_line"),
    "limit": ("limit", "end_line", "head_limit"),
}
"""The names under which clients take each thing. Models mix them up, and clients accept that."""
SIGNALS = frozenset(range(-64, 0))
FAILURES = frozenset(range(1, 256)) | SIGNALS
UNKNOWN_FORM = "it ran, but its result is of a form that this release does not know"
_OWN_MCP_ERROR = re.compile(
    r"(?i)MCP error -32(00[01]|60[02])|timed out|structured content|schema validation|interrupt"
    r"|connection (closed|refused)|(not|unable to) connect|ECONN|socket|POSTing|transport|abort"
    r"|fetch failed|Streamable HTTP error"
)
"""Failures that a client words itself: a timeout, a closed pipe, a result that it rejects."""


def argument(given: Document, what: str) -> Any:
    return next((given[name] for name in ARGUMENTS[what] if given.get(name) is not None), None)


def kinds(**names: str) -> dict[str, Kind]:
    """A client's table of tools, from the names that it has for each kind."""
    return {name: kind for kind, listed in names.items() for name in listed.split()}  # type: ignore[misc]


def ended_with(code: int) -> dict[str, Any]:
    """A shell, a terminal or a sandbox reports a death by signal as 1, or as 128 and more."""
    statuses = {code} | (SIGNALS if code == 1 or code > 128 else set())
    return {"statuses": statuses, "ending": f"exit code {code}" if code else "success"}


@dataclass(frozen=True)
class Result:
    state: Literal["done", "failed", "refused"]
    """A call that was `refused` never started."""
    text: str | None = None
    """What the model was shown."""
    outputs: tuple[str, ...] = ()
    """The tool's own output, in that text and in each copy, without the client's known frame."""
    statuses: Collection[int] | None = None
    ending: str = ""
    is_partial: bool = False
    reports: tuple[Edit, ...] = ()
    """What it says that it did to a file."""
    more: dict[str, Any] = field(default_factory=dict)
    """Other fields of its claim."""


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    input: Document
    line: int
    thread: str = ""
    turn: str = ""
    cwd: str | None = None
    exchange: claims.Exchange | None = None
    retold: bool = False


def claims_for(call: Call, kind: Kind, result: Result | None) -> Iterator[Claim]:
    """`result` is None for a call that never ended."""
    head: dict[str, Any] = {"id": call.id, "tool": call.name, "line": call.line}
    head |= {"thread": call.thread, "turn": call.turn, "retold": call.retold}
    head["certain"] = result is not None
    made = _patch(call, result, head) if kind == "patch" else [_claim(call, kind, result, head)]
    first, *others = [*made] or [claims.Uncheckable(**head)]
    more = result.more if result else {}
    fitting = {name: value for name, value in more.items() if hasattr(first, name)}
    yield replace(first, exchange=call.exchange, **fitting)
    yield from (replace(claim, id=f"{call.id} #{n}") for n, claim in enumerate(others, 2))


def _claim(call: Call, kind: Kind, result: Result | None, head: dict[str, Any]) -> Claim:
    state, given = result.state if result else None, call.input
    is_partial = bool(result and result.is_partial)
    shown = tuple(Shown(text, is_partial=is_partial) for text in (result.outputs if result else ()))
    path, script = argument(given, "path"), argument(given, "command")
    if kind == "command" and isinstance(script, str):
        if state == "refused":
            return claims.RefusedCommand(script=script, **head)
        folder = posixpath.join(call.cwd or "", string(argument(given, "folder")))
        head |= {"statuses": result.statuses, "ending": result.ending} if result else {}
        folders = (posixpath.normpath(folder),) if folder else ()
        return claims.CommandRun(script=script, folders=folders, shown=shown, **head)
    if kind in ("read", "write", "edit", "cell", "list") and isinstance(path, str):
        return _about_file(call, kind, result, shown, head | {"path": path})
    if kind in ("mcp", "unknown") and (kind == "mcp" or state != "refused"):
        return claims.McpClaim(
            name=call.name,
            arguments=given,
            shown=shown if result and not is_partial else None,
            failed=state == "failed",
            failed_in_client=bool(result and _OWN_MCP_ERROR.search((result.text or "")[:600])),
            refused=state == "refused",
            may_be_other=kind == "unknown",
            **head,
        )
    if kind in ("grep", "glob") and state != "refused":
        shown = tuple(s._replace(is_partial=s.is_partial or _is_paged(given)) for s in shown)
        head["certain"] = state == "done"
        mode = given.get("output_mode")
        return claims.Search(
            lists_files=mode == "files_with_matches" if mode else None,
            script=string(argument(given, "pattern")),
            for_names=kind == "glob",
            place=posixpath.join(call.cwd or "", string(path)),
            shown=shown if state == "done" else (),
            **head,
        )
    if kind == "fetch" and state != "refused":
        url, is_done = string(argument(given, "url")), state == "done"
        return claims.Fetch(urls=(url,), shown=shown * is_done, failed=not is_done, **head)
    is_harmless = kind == "other" or state in ("refused", "failed")
    return claims.Uncheckable(**head) if is_harmless else claims.UnknownCall(**head)


def _is_paged(given: Document) -> bool:
    return any(argument(given, what) for what in ("first line", "limit"))


def _about_file(
    call: Call, kind: Kind, result: Result | None, shown: tuple[Shown, ...], head: dict[str, Any]
) -> Claim:
    given, is_done = call.input, bool(result and result.state == "done")
    if kind in ("read", "list") and not is_done:
        return claims.Uncheckable(about=head.pop("path"), **head)
    head["cwd"] = call.cwd
    if kind == "list":
        return claims.Listing(paths=result.outputs if result else (), **head)
    if kind == "read":
        first = argument(given, "first line")
        if argument(given, "limit"):
            shown = tuple(each._replace(is_partial=True, least=0) for each in shown)
        return claims.FileRead(shown=shown, first_line=first if type(first) is int else 1, **head)
    if result and not is_done:
        return claims.RefusedWrite(**head)
    asked: Edit = claims.NewContent(string(argument(given, "content")))
    if kind == "edit":
        asked = tuple(map(replacement_in, mappings(given.get("edits")) or [given]))
    elif kind == "cell":
        asked = claims.CellEdit(given)
    reports = result.reports if result else ()
    return claims.FileWrite(edits=(asked, *reports), as_change=kind != "write", **head)


def replacement_in(given: object) -> claims.Replacement:
    fields = mapping(given)
    old, new = (string(argument(fields, what)) for what in ("old", "new"))
    several = fields.get("expected_replacements") not in (None, 1)
    return claims.Replacement(old, new, argument(fields, "all") in (True, "true") or several)


def _patch(call: Call, result: Result | None, head: dict[str, Any]) -> Iterator[Claim]:
    head = head | {"cwd": call.cwd}
    for section in sections(string(argument(call.input, "patch"))):
        path, target = section.path, section.moved_to or section.path
        if result and result.state != "done":
            yield from (claims.RefusedWrite(path=p, **head) for p in dict.fromkeys([path, target]))
            continue
        if section.kind != "delete":
            source, is_update = path * (path != target), section.kind == "update"
            yield claims.FileWrite(
                path=target, edits=(section,), as_change=is_update, source=source, **head
            )
        if section.kind == "delete" or section.moved_to:
            yield claims.FileDelete(path=path, **head)
