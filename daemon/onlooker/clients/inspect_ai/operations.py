"""An operation on the sandbox, as claims about the programs that carried it out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from onlooker.clients.claims import Claim, HarnessRun, ToolEvent, UnknownCall
from onlooker.clients.generic.record_claims import statuses_of
from onlooker.clients.inspect_ai.transcript import Operation, TranscriptRecord
from onlooker.text import printable

_NOT_STARTED = re.compile(
    r"OCI runtime exec failed|unable to find (user|group) |Error response from daemon"
    r'|Cannot connect to the Docker daemon|service "[^"]*" is not running'
)


@dataclass(frozen=True)
class Purpose:
    """What a tool call, or the lack of one, adds to an operation's own event."""

    tool: str
    subject: str = ""
    call: ToolEvent | None = None
    input: str | None = None
    doubt: str = ""
    by_harness: bool = False


def claims_for(operation: Operation, purpose: Purpose, in_docker: bool) -> Iterator[Claim]:
    entry, note = operation.entry, operation.note
    action, path = entry.text("action"), entry.text("file")
    head: dict[str, Any] = {"id": f"line {entry.line}", "tool": purpose.tool, "line": entry.line}
    if name := note.text("sandbox"):
        why = f"it went to the sandbox {printable(name, 80)}, and only the default one is recorded"
        yield UnknownCall(why=why, **head)
        return
    if note.record.get("is_script"):
        yield UnknownCall(why="its command was one string, and not a list of words", **head)
        return
    event, limit = operation.event, note.record.get("limit")
    head |= {"certain": event is not None, "by_harness": purpose.by_harness}
    claim = HarnessRun(
        script=f"{action.removesuffix('_file')} {path}",
        action=action,
        in_docker=in_docker,
        harness_server=operation.argv[0] if operation.runs_sandbox_tools else "",
        logged_input=event.text("input") if event else None,
        logged_output=event.text("output") if event else None,
        input=purpose.input,
        status=entry.status,
        has_failed=operation.has_failed,
        limit=limit if isinstance(limit, int) else None,
        call=purpose.call,
        gap=purpose.doubt,
        **head,
    )
    if action == "exec":
        is_refused = in_docker and entry.status and _NOT_STARTED.search(entry.text("output"))
        script, certain = purpose.subject or entry.text("cmd"), claim.certain and not is_refused
        yield replace(claim, script=script, certain=certain, **_start_and_end(entry))
    elif action == "read_file" and in_docker:
        yield replace(claim, archived=note.text("path") or path, folders=("/",))
    elif action not in ("read_file", "write_file") or (note.line and not note.steps):
        if not note.text("raised"):
            yield UnknownCall(why="no recorded program carried it out", **head)
    else:
        *first, last = note.steps or [entry]
        for number, step in enumerate(first):
            own: dict[str, Any] = (
                head | _start_and_end(step) | {"id": f"line {entry.line} step {number}"}
            )
            yield HarnessRun(script=f"prepare to write {path}", action="prepare", **own)
        yield replace(claim, **_start_and_end(last))


def _start_and_end(entry: TranscriptRecord) -> dict[str, Any]:
    return {
        "argv": tuple(entry.argv),
        "folders": (entry.cwd,),
        "statuses": None if entry.status is None or not entry.line else statuses_of(entry.status),
        "ending": f"exit code {entry.status}",
    }
