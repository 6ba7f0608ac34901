"""The records of a sample's log, one a line.

Those named `onlooker.*` are the integration's. The rest are Inspect's events, less unused fields.
Inspect logs no operation that raised or that it makes in silence, and does not say in which sandbox
or by which commands one was made. So each has a note too, from where it entered the sandbox.
"""

import math
import posixpath
import shlex
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from onlooker.protocols.json_documents import Document, mapping, mappings, string


@dataclass(eq=False)
class TranscriptRecord:
    line: int
    record: Document

    def text(self, name: str) -> str:
        return string(self.record.get(name))

    def time(self, name: str) -> float:
        try:
            return datetime.fromisoformat(self.text(name)).timestamp()
        except (ValueError, OverflowError):
            return math.inf

    @property
    def argv(self) -> list[str]:
        try:
            return shlex.split(self.text("cmd"))
        except ValueError:
            return []

    @property
    def status(self) -> int | None:
        result = self.record.get("result")
        return result if type(result) is int else None

    @property
    def cwd(self) -> str:
        return string(mapping(self.record.get("options")).get("cwd")) or "."

    @property
    def steps(self) -> list["TranscriptRecord"]:
        return [TranscriptRecord(self.line, step) for step in mappings(self.record.get("steps"))]

    @property
    def error(self) -> str:
        """The type of a tool call's error, or an empty string."""
        if self.record.get("pending") or self.record.get("failed"):
            return "cancelled"
        error = mapping(self.record.get("error"))
        return string(error.get("type")) or "unknown" * bool(error)

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(map(self.text, ("span_id", "action", "cmd", "file")))


@dataclass(eq=False)
class Operation:
    """A command, a read or a write. Without a note, `note` is empty."""

    event: TranscriptRecord | None
    note: TranscriptRecord

    @property
    def entry(self) -> TranscriptRecord:
        return self.event or self.note

    @cached_property
    def argv(self) -> list[str]:
        return self.entry.argv

    @property
    def runs_sandbox_tools(self) -> bool:
        return any(posixpath.basename(name) == "inspect-sandbox-tools" for name in self.argv[:1])

    @property
    def has_failed(self) -> bool:
        return bool(self.note.text("raised") or self.entry.status)


@dataclass(eq=False)
class SandboxCall:
    """A tool call. Without an `event`, it holds what the sandbox was asked outside of any."""

    event: TranscriptRecord | None
    operations: list[Operation] = field(default_factory=list)
    is_dropped: bool = False
    """The transcript lacks the tool call or the span that its operations belong to."""


class Transcript:
    def __init__(self) -> None:
        self._entries: defaultdict[str, list[TranscriptRecord]] = defaultdict(list)

    def add(self, line: int, record: Document) -> None:
        if record:
            self._entries[string(record.get("event"))].append(TranscriptRecord(line, record))

    def all(self, kind: str) -> list[TranscriptRecord]:
        return self._entries.get(kind, [])

    def others(self, *known: str) -> list[TranscriptRecord]:
        return [each for kind, same in self._entries.items() if kind not in known for each in same]

    @property
    def sample(self) -> TranscriptRecord:
        return next(iter(self.all("onlooker.sample")), TranscriptRecord(0, {}))

    def calls(self) -> list[SandboxCall]:
        spans = {span.text("id"): span for span in self.all("span_begin")}
        calls = [SandboxCall(event) for event in self.all("tool")]
        # A call's event names the span around its own, which begins just before it.
        after = {call.event.line - 1: call for call in calls if call.event}
        own = (span for span in spans.values() if span.text("type") == "tool")
        by_span = {span.text("id"): after[span.line] for span in own if span.line in after}
        outside, dropped = SandboxCall(None), SandboxCall(None, is_dropped=True)

        def owner(name: str) -> SandboxCall:
            for _ in range(len(spans) + 1):
                if not name or (name in spans and spans[name].text("type") == "agent"):
                    return outside
                if name in by_span or name not in spans or spans[name].text("type") == "tool":
                    break
                name = spans[name].text("parent_id")
            return by_span.get(name, dropped)

        for operation in self._operations():
            owner(operation.entry.text("span_id")).operations.append(operation)
        return [*calls, outside, dropped]

    def _operations(self) -> list[Operation]:
        notes, waiting = (
            self.all("onlooker.note"),
            defaultdict[object, deque[TranscriptRecord]](deque),
        )
        for note in notes:
            if not note.text("raised"):
                waiting[note.key].append(note)
        found = [
            Operation(
                event,
                waiting[event.key].popleft() if waiting[event.key] else TranscriptRecord(0, {}),
            )
            for event in self.all("sandbox")
        ]
        paired = {operation.note for operation in found}
        found += [Operation(None, note) for note in notes if note not in paired]
        return sorted(found, key=lambda operation: operation.entry.time("timestamp"))
