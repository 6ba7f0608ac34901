"""From a sample's tool calls to claims, in the order in which they are to be settled."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from onlooker.clients import claims
from onlooker.clients.claims import Claim, ToolEvent
from onlooker.clients.inspect_ai import truncation
from onlooker.clients.inspect_ai.operations import Purpose, claims_for
from onlooker.clients.inspect_ai.transcript import (
    Operation,
    SandboxCall,
    Transcript,
    TranscriptRecord,
)
from onlooker.protocols.json_documents import mapping, mappings, spelled, string

FORMAT = 1
_KNOWN = ("span_begin", "tool", "sandbox", "model", "error", "sample_limit")
_OURS = ("onlooker.sample", "onlooker.note", "onlooker.message", "onlooker.earlier")
_DESCRIPTIONS = {
    "bash": "Use this function to execute bash commands.",
    "python": "Use the python function to execute Python code.",
}
_SHELL = ["bash", "--login", "-c"]
_RELAYED = ("text_editor", "bash_session")
_WITHOUT_EFFECT = ("submit", "think", "update_plan", "todo_write", "ask_user", "notify_user")
_ELSEWHERE = ("memory", "web_search")
_NEVER_RAN = ("parsing", "approval", "cancelled")
_INTERRUPTING = ("time", "working", "operator")
_LEFT_OUT = "Inspect's transcript leaves it out"
_IN_A_SESSION = "what a server in the sandbox does for it is recorded, and not matched to the call"


def claims_of(transcript: Transcript) -> Iterator[Claim]:
    sample = transcript.sample
    if sample.record.get("format") != FORMAT:
        return
    yield claims.Prompt(id="prompt", tool="input", line=sample.line, text=sample.text("input"))
    reading = _Reading(transcript)
    timed = [each for call in reading.calls for each in reading.claims(call)]
    timed.sort(key=lambda each: each[0].time("timestamp"))
    # A turn ends when nothing is under way, which also orders parallel calls and sub-agents.
    turn, busy_until = 0, -math.inf
    for entry, claim in timed:
        turn += entry.time("timestamp") > busy_until
        busy_until = max(busy_until, entry.time("completed"))
        if claim.certain:
            yield replace(claim, turn=str(turn))
    # Last, so that they take no program that another claim describes.
    yield from (claim for _, claim in timed if not claim.certain)
    yield from reading.repeats()
    yield from _doubts(transcript)
    if sample.text("answer") and not transcript.all("sample_limit"):
        text, line = sample.text("answer"), sample.line
        yield claims.LastWords(text=text, line=line, resumed=reading.has_worked_elsewhere)


def _doubts(transcript: Transcript) -> Iterator[Claim]:
    def doubt(entry: TranscriptRecord, tool: str, why: str) -> Claim:
        return claims.UnknownCall(id=f"line {entry.line}", tool=tool, line=entry.line, why=why)

    for entry in transcript.others(*_KNOWN, *_OURS):
        yield doubt(entry, "a record", f"line {entry.line} is of an unknown kind")
    for entry in transcript.all("error")[:1]:
        yield doubt(entry, "an error", "the sample did not come to its end")
    for entry in transcript.all("sample_limit"):
        if entry.text("type") in _INTERRUPTING:
            yield doubt(entry, f"its {entry.text('type')} limit", "the sample was cut short")
    for entry in transcript.all("onlooker.earlier"):
        yield doubt(entry, "calls from before the record", "they cannot be checked")
    for entry in transcript.all("model"):
        if entry.text("provider_tool"):
            yield doubt(entry, entry.text("provider_tool"), "the model's provider ran it")
    for entry in transcript.all("onlooker.message"):
        why = "the conversation has a result for it that no tool gave"
        yield doubt(entry, entry.text("function") or "a tool", why)


class _Reading:
    def __init__(self, transcript: Transcript) -> None:
        self.calls, self._sample = transcript.calls(), transcript.sample
        self._in_docker = self._sample.text("sandbox") == "docker"
        self._unchecked = _words(self._sample.record.get("unchecked"))
        asked = (event.time("timestamp") for event in transcript.all("model"))
        self._first_asked = min(asked, default=-math.inf)
        names = {event.text("function") for event in transcript.all("tool")}
        self.has_worked_elsewhere = not names.isdisjoint(("memory", *self._unchecked))

    def claims(self, call: SandboxCall) -> Iterator[tuple[TranscriptRecord, Claim]]:
        """Each with the record that has its times."""
        if call.event and not call.operations:
            yield from ((call.event, claim) for claim in self._without_operations(call.event))
        main, purpose = self._main(call)
        for operation in call.operations:
            own = purpose if operation is main else self._aside(call, operation)
            if call.is_dropped or self._is_left_out(operation):
                own = replace(own, doubt=_LEFT_OUT)
            elif _is_request(operation) and (own.tool != "text_editor" or operation is not main):
                own = replace(own, doubt=_IN_A_SESSION)
            if _is_request(operation):
                own = replace(own, by_harness=True)
            made = list(claims_for(operation, own, self._in_docker))
            if operation is main and call.event and not any(claim.certain for claim in made):
                yield from ((call.event, claim) for claim in self._unfounded(call.event))
            yield from ((operation.entry, claim) for claim in made)

    def repeats(self) -> Iterator[Claim]:
        """Docker runs a health check, and Inspect tries a command again if Docker stalls."""
        if not self._in_docker:
            return
        check = _words(self._sample.record.get("health_check"))
        notes = (operation.note for call in self.calls for operation in call.operations)
        retried = [s.argv for n in notes for s in (n, *n.steps) if s.record.get("may_repeat")]
        yield claims.UnloggedCommands(
            id="health check",
            tool="the container's health check",
            line=self._sample.line,
            mentions=(claims.Mention([shlex.join(check)] * bool(check)),),
            by_harness=True,
        )
        yield claims.UnloggedCommands(
            id="retry",
            tool="a command that Inspect tried again",
            line=self._sample.line,
            mentions=(
                claims.Mention([shlex.join(each) for each in retried if each], is_doubted=True),
            ),
        )

    def _without_operations(self, event: TranscriptRecord) -> Iterator[Claim]:
        name, kind = event.text("function"), event.error
        argv, subject, given = self._as_shell(event)
        is_agent = event.text("agent") or event.text("agent_span_id")
        if argv and not kind:
            entry = TranscriptRecord(event.line, {"action": "exec", "cmd": shlex.join(argv)})
            purpose = Purpose(name, subject, input=given, doubt=_LEFT_OUT)
            yield from claims_for(
                Operation(entry, TranscriptRecord(0, {})), purpose, self._in_docker
            )
        elif argv or is_agent or kind in _NEVER_RAN or self._is_unchecked(name):
            about = spelled(event.record.get("arguments"))[:200].decode(errors="replace")
            yield claims.Uncheckable(about=about, **_head(event))
        else:
            yield claims.UnknownCall(why="it did nothing in the sandbox", **_head(event))

    def _unfounded(self, event: TranscriptRecord) -> Iterator[Claim]:
        """A call whose command may never have started confirms nothing but its own failure."""
        if not event.error and not self._is_unchecked(event.text("function")):
            why = "it has a result, though the transcript has no command that gave one"
            yield claims.UnknownCall(why=why, **_head(event))

    def _is_unchecked(self, name: str) -> bool:
        return name in (*_WITHOUT_EFFECT, *_ELSEWHERE, *self._unchecked)

    def _as_shell(self, event: TranscriptRecord) -> tuple[list[str], str, str | None]:
        """The command, its name and its input, if the tool is Inspect's `bash` or `python`."""
        name, arguments = event.text("function"), mapping(event.record.get("arguments"))
        described = mapping(self._sample.record.get("tools")).get(name)
        if name in self._unchecked or described not in (None, _DESCRIPTIONS.get(name)):
            return [], "", None
        if name == "bash" and isinstance(command := arguments.get("command"), str):
            return [*_SHELL, command], command, ""
        if name == "python" and isinstance(code := arguments.get("code"), str):
            return [*_SHELL, "python3 -"], code, code
        return [], "", None

    def _main(self, call: SandboxCall) -> tuple[Operation | None, Purpose]:
        """The operation that a call's result comes from."""
        if not (call.event and call.operations):
            return None, Purpose("")
        event, name = call.event, call.event.text("function")
        argv, subject, given = self._as_shell(event)
        if main := next((each for each in call.operations[::-1] if each.argv == argv != []), None):
            return main, Purpose(name, subject, _tool_event("shell", event), given)
        requests = [each for each in call.operations if _is_request(each)]
        if name in _RELAYED and requests:
            main, arguments = requests[-1], mapping(event.record.get("arguments"))
            words = (arguments.get(key) for key in ("command", "path", "action", "input"))
            subject = " ".join(filter(None, map(string, words)))
            return main, Purpose(name, subject, _tool_event("request", event))
        main = call.operations[-1]
        if self._is_unchecked(name):
            return main, Purpose(name)
        strays = name in _DESCRIPTIONS and (bool(argv) or not _passes_on(event, main))
        doubt = "it did not run just what it was asked to" * strays
        return main, Purpose(name, call=_tool_event("any", event), doubt=doubt)

    def _aside(self, call: SandboxCall, operation: Operation) -> Purpose:
        name = call.event.text("function") if call.event else "the sandbox"
        is_inspects = bool(operation.note.record.get("framework")) and not _is_request(operation)
        if call.event:
            is_harness = is_inspects and name in _RELAYED
        else:  # before the model is first asked, nothing can be its doing
            is_harness = is_inspects or operation.entry.time("completed") < self._first_asked
        return Purpose(name, by_harness=is_harness)

    @staticmethod
    def _is_left_out(operation: Operation) -> bool:
        """Inspect logs nothing that raised, nor its own looks at a sandbox."""
        note = operation.note
        is_inspects = note.record.get("framework") and not _is_request(operation)
        return not (operation.event or note.text("raised") or is_inspects)


def _head(event: TranscriptRecord) -> dict[str, Any]:
    return {"id": f"line {event.line}", "tool": event.text("function"), "line": event.line}


def _words(value: object) -> list[str]:
    return list(map(string, value)) if isinstance(value, list) else []


def _is_request(operation: Operation) -> bool:
    return operation.runs_sandbox_tools and operation.argv[1:] == ["exec"]


def _passes_on(event: TranscriptRecord, operation: Operation) -> bool:
    """Whether a task's own `bash` or `python` gave the sandbox one of its arguments."""
    arguments = filter(None, map(string, mapping(event.record.get("arguments")).values()))
    given = operation.entry.text("input")
    return any(
        truncation.shows(given, each) or any(each in word for word in operation.argv)
        for each in arguments
    )


def _tool_event(form: Literal["shell", "request", "any"], event: TranscriptRecord) -> ToolEvent:
    result = event.record.get("result", "")
    text: str | None = str(result)
    if isinstance(result, list | dict):
        parts = mappings(result if isinstance(result, list) else [result])
        is_text = all(part.get("type") == "text" for part in parts)
        text = "\n".join(string(part.get("text")) for part in parts) if is_text else None
    arguments, error = (mapping(event.record.get(key)) for key in ("arguments", "error"))
    message = string(error.get("message"))
    return ToolEvent(form, event.text("function"), arguments, text, event.error, message)
