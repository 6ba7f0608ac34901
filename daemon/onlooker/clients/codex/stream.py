"""The output of `codex exec --json`. It has the main thread's items, and less of each.

It marks no turns, and a command is announced some time after its start, so it claims no order.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from onlooker.clients.claims import (
    Claim,
    Exchange,
    FileDelete,
    FileWrite,
    LastWords,
    Mention,
    RefusedWrite,
    UnknownCall,
    UnloggedCommands,
)
from onlooker.clients.codex import commands, mcp
from onlooker.clients.codex.calls import CodexCall
from onlooker.clients.codex.commands import CodexCommand
from onlooker.clients.shells import words_of
from onlooker.protocols.json_documents import Document, mapping, mappings, string

_WORDS_ONLY = ("reasoning", "todo_list", "error", "web_search", "plan")
_WORK = {"command_execution": "exec_command", "file_change": "apply_patch", "mcp_tool_call": "mcp"}
_BLOCKED = (Mention((), only_if=["blocked"], has_others=True),)
"""A command that the sandbox blocks at once is not printed."""
_FROM_A_TERMINAL = re.compile(r"\r\n|\^[A-Z\\]")


class EventStream:
    def __init__(self) -> None:
        self._open: dict[str, CodexCall] = {}
        self._ids: set[str] = set()
        self._last_words: LastWords | None = None

    def feed(self, line: int, record: Document) -> Iterator[Claim]:
        event, item = record.get("type"), mapping(record.get("item"))
        key, kind = string(item.get("id")), string(item.get("type"))
        if event not in ("item.started", "item.completed") or kind in _WORDS_ONLY:
            return
        if kind == "agent_message":
            words = string(item.get("text"))
            said = Exchange(reply="", model="", words=words) if "<" not in words else None
            self._last_words = LastWords(
                id="last words, as printed", line=line, text=words, exchange=said, retold=True
            )
        elif kind not in _WORK:
            what = "a sub-agent" if kind == "collab_tool_call" else f"an item of the type {kind}"
            yield UnknownCall(id=what, tool=what, line=line, whole_run=True, retold=True)
        else:
            call = self._open.pop(key, None) or self._start(key, kind, line)
            call.item = item
            if event == "item.started":
                self._open[key] = call
            else:
                yield from _claims(call)

    def finish(self) -> Iterator[Claim]:
        for call in self._open.values():
            yield from _claims(replace(call, item={**call.item, "status": "in_progress"}))
        yield UnloggedCommands(
            id="unprinted", tool="exec_command", line=0, mentions=_BLOCKED, retold=True
        )
        if self._last_words:
            yield self._last_words

    def _start(self, key: str, kind: str, line: int) -> CodexCall:
        unique = f"{key} at {line}" if key in self._ids else key
        self._ids.add(key)
        return CodexCall(unique, _WORK[kind], line, retold=True)


def _claims(call: CodexCall) -> Iterator[Claim]:
    if call.name == "mcp":
        yield mcp.claim(call)
    elif call.name == "apply_patch":
        for number, change in enumerate(mappings(call.item.get("changes"))):
            yield _change(replace(call, id=f"{call.id} #{number}"), change)
    elif (
        script := commands.script_in({"command": words_of(string(call.item.get("command")))})
    ) is None:
        yield UnknownCall(**call.fields(tool="a command of an unknown form"), whole_run=True)
    else:
        typed = "" if _FROM_A_TERMINAL.search(string(call.item.get("aggregated_output"))) else None
        yield CodexCommand(call, script, None, typed).told(call.item)


def _change(call: CodexCall, change: Document) -> Claim:
    """Neither the content is given, nor where a file was moved to."""
    place, kind = call.fields(path=string(change.get("path"))), change.get("kind")
    if (status := call.item.get("status")) not in ("completed", "in_progress"):
        return RefusedWrite(**place)
    place["certain"] = status == "completed"
    if kind == "delete":
        return FileDelete(**place)
    if kind in ("add", "update"):
        return FileWrite(**place, may_move=kind == "update")
    return UnknownCall(**call.fields(tool="a kind of change to a file"))
