"""A sample's transcript, as the log that `onlooker.clients.inspect_ai` reads."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from inspect_ai.event import Event, ModelEvent, SampleInitEvent, ToolEvent
from inspect_ai.hooks import SampleAttemptStart
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessageTool, ContentText, ContentToolUse
from inspect_ai.solver import TaskState
from inspect_ai.solver._task_state import sample_state

from onlooker.clients.inspect_ai.calls import FORMAT
from onlooker.errors import HostError
from onlooker.integrations.inspect_ai.sandboxes import Sandboxes

Record = dict[str, Any]

_COMMON = {"event", "span_id", "timestamp", "completed"}
_FIELDS = {
    "span_begin": {"id", "parent_id", "type", "name"},
    "tool": {"id", "function", "arguments", "result", "error", "failed", "pending"}
    | {"agent", "agent_span_id"},
    "sandbox": {"action", "cmd", "options", "file", "input", "result", "output"},
    "model": {"model"},
    "error": set(),
    "sample_limit": {"type"},
}


def log_of(attempt: SampleAttemptStart, sandboxes: Sandboxes, unchecked: list[str]) -> bytes:
    state, events = sample_state(), list(transcript().events)
    if state is None or not transcript().history.full_history_available:
        raise HostError("Inspect no longer has the sample's whole transcript")
    offered = (tool for event in events if isinstance(event, ModelEvent) for tool in event.tools)
    prompts = (message.text for message in state.messages if message.role == "user")
    sample = {
        "event": "onlooker.sample",
        "format": FORMAT,
        "eval_id": attempt.eval_id,
        "id": state.sample_id,
        "epoch": state.epoch,
        "uuid": state.uuid,
        "model": str(state.model),
        "sandbox": sandboxes.kind,
        "health_check": sandboxes.health_check,
        "tools": {tool.name: tool.description.partition("\n")[0] for tool in offered},
        "unchecked": unchecked,
        "input": next(prompts, ""),
        "answer": state.output.completion,
    }
    records = [sample, *_recorded(events), *sandboxes.notes, *_unfounded(state, events)]
    return "".join(json.dumps(record, default=str) + "\n" for record in records).encode()


def was_cut_short() -> bool:
    return any(event.event in ("error", "sample_limit") for event in transcript().events)


def _recorded(events: Sequence[Event]) -> Iterator[Record]:
    """Those after the span in which Inspect put the sample's files and ran its setup."""
    spans = (e for e in events if e.event == "span_begin" and e.type == "init")
    init = next((span.id for span in spans), None)
    ends = (at for at, e in enumerate(events) if e.event == "span_end" and e.id == init)
    later = events[next(ends, 0) :]
    # A sample that is resumed from a checkpoint gets its earlier events back.
    if any(e.event in ("tool", "sandbox") and e.timestamp < later[0].timestamp for e in later):
        yield {"event": "onlooker.earlier"}
        later = [event for event in later if event.timestamp >= later[0].timestamp]
    for event in later:
        if event.event in _FIELDS:
            record = event.model_dump(include=_COMMON | _FIELDS[event.event], exclude_none=True)
            if isinstance(event, ModelEvent) and (name := next(_run_by_provider(event), None)):
                record["provider_tool"] = name
            yield record


def _run_by_provider(event: ModelEvent) -> Iterator[str]:
    for choice in event.output.choices:
        for part in choice.message.content:
            if isinstance(part, ContentToolUse) and part.tool_type != "web_search":
                yield part.name


def _unfounded(state: TaskState, events: Sequence[Event]) -> Iterator[Record]:
    """Results in the conversation that neither a tool nor the sample's own input gave."""
    inputs = (event.sample.input for event in events if isinstance(event, SampleInitEvent))
    given = {m.tool_call_id for each in inputs for m in each if isinstance(m, ChatMessageTool)}
    results = {(e.id, _text(e), bool(e.error)) for e in events if isinstance(e, ToolEvent)}
    for message in state.messages:
        if isinstance(message, ChatMessageTool) and message.tool_call_id not in given:
            told = (message.tool_call_id, message.text, bool(message.error))
            if told not in results:
                yield {"event": "onlooker.message", "function": message.function}


def _text(event: ToolEvent) -> str:
    """As the message with its result has it."""
    if isinstance(event.result, str | int | float):
        return str(event.result)
    parts = event.result if isinstance(event.result, list) else [event.result]
    return "\n".join(part.text for part in parts if isinstance(part, ContentText))
