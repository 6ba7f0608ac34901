"""From a record of the generic format to the claim that it makes."""

import re
import shlex
from collections.abc import Callable
from typing import Any, Literal

from onlooker.clients import claims
from onlooker.clients.claims import Claim, Shown
from onlooker.clients.generic.records import checked
from onlooker.errors import UsageError
from onlooker.protocols.json_documents import Document, string
from onlooker.yaml_loader import FilePlace

_STREAMS: dict[str, Literal["stdout", "stderr"]] = {"stdout": "stdout", "stderr": "stderr"}
_SIGNALS = range(1, 65)
_PLAIN = re.compile(r"""(?:[\w@%+=:,./ -]|'[^']*+'|"[^"$`\\]*+")*+""")


def claim_for(record: Document, key: str, line: int) -> Claim:
    kind = string(record.get("claim")).lower()
    try:
        given = {**record, "claim": kind} if kind else record
        record = {"claim": kind, **checked(given, FilePlace(f"line {line} cannot be read"))}
    except UsageError as error:
        return claims.UnknownCall(id=key, tool=kind or "a record", line=line, why=str(error))
    head = {
        "id": key,
        "line": line,
        "tool": record.get("tool") or kind,
        "turn": str(record.get("turn", "")),
        "thread": str(record.get("thread", "")),
    }
    if "path" in record:
        return _about_file(record, head | {"path": record["path"], "cwd": record.get("cwd")})
    return _READERS[kind](record, head)


def _about_file(record: Document, head: dict[str, Any]) -> Claim:
    kind = record["claim"]
    if "error" in record and kind == "read":
        del head["cwd"]
        return claims.Uncheckable(about=head.pop("path"), **head)
    if "error" in record:
        return claims.RefusedWrite(**head)
    if kind == "read":
        digest = record.get("sha256", "")
        return claims.FileRead(shown=_shown(record, "content"), sha256=digest, **head)
    if kind == "delete":
        return claims.FileDelete(**head)
    edit: claims.Edit
    if kind == "edit":
        edit = (claims.Replacement(record["old"], record["new"], bool(record.get("all"))),)
    else:
        is_appended = bool(record.get("append"))
        edit = claims.NewContent(record.get("content"), record.get("sha256", ""), is_appended)
    return claims.FileWrite(edits=(edit,), form="exact", as_change=kind == "edit", **head)


def _shown(record: Document, *names: str) -> tuple[Shown, ...]:
    texts = ((name, record[name]) for name in names if name in record)
    return tuple(
        Shown(text if isinstance(text, str) else tuple(text), "exact", _STREAMS.get(name, "both"))
        for name, text in texts
    )


def _command(record: Document, head: dict[str, Any]) -> Claim:
    argv, code = record.get("argv"), record.get("exit_code")
    shown = _shown(record, "output", "stdout", "stderr")
    return claims.CommandRun(
        script=shlex.join(argv) if argv else record["command"],
        argv=tuple(argv or _plain_words(record["command"])),
        has_shell=not argv,
        # With an error and nothing else, it may never have started, or may have timed out.
        certain=bool(shown) or code is not None or "error" not in record,
        folders=(record["cwd"],) if "cwd" in record else (),
        statuses=None if code is None else statuses_of(code),
        ending=f"exit code {code}",
        shown=shown,
        **head,
    )


def _plain_words(script: str) -> list[str]:
    """Its words, if a shell would do no more than split it and take the quotes off."""
    return shlex.split(script) if _PLAIN.fullmatch(script) else []


def statuses_of(code: int) -> tuple[int, ...]:
    """A signal is minus its number to Python, and 128 more than its number to a shell."""
    return (code, 128 - code) if code - 128 in _SIGNALS else (code,)


def _fetch(record: Document, head: dict[str, Any]) -> Claim:
    return claims.Fetch(
        urls=(record["url"],),
        statuses=[record["status"]] if "status" in record else None,
        shown=_shown(record, "body"),
        failed="error" in record,
        **head,
    )


def _mcp(record: Document, head: dict[str, Any]) -> Claim:
    return claims.McpClaim(
        name=record["name"],
        arguments=record["arguments"],
        shown=_shown(record, "text"),
        failed="error" in record,
        failed_in_client="error" in record and "text" not in record,
        **head | {"tool": record.get("tool") or record["name"]},
    )


_READERS: dict[str, Callable[[Document, dict[str, Any]], Claim]] = {
    "prompt": lambda record, head: claims.Prompt(text=record["text"], in_template=True, **head),
    "command": _command,
    "fetch": _fetch,
    "mcp": _mcp,
    "answer": lambda record, head: claims.LastWords(text=record["text"], **head),
    "other": lambda record, head: claims.Uncheckable(about=record.get("about", ""), **head),
}
