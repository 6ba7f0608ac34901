"""A chat file's records to claims.

The file is a journal. A message is written again whenever it changes, and later records patch or
rewind the history that the model sees. None of that undoes a call, so each call is taken as it was
first finished.
"""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from onlooker.clients.calls import Call
from onlooker.clients.claims import (
    Claim,
    CommandRun,
    Exchange,
    FileRead,
    Prompt,
    Shown,
    Uncheckable,
    UnknownCall,
)
from onlooker.clients.gemini import tools
from onlooker.clients.gemini.tools import GeminiResult, last_words, without_hook_context
from onlooker.clients.log_reader_base import unknown
from onlooker.protocols.json_documents import Document, mapping, mappings, spelled, string
from onlooker.protocols.models import messages as wire

_PENDING = frozenset({"validating", "scheduled", "awaiting_approval", "executing"})
_FINISHED = frozenset({"success", "error"})
_JOURNAL = frozenset({"$set", "$patch", "$rewindTo"})
_ASIDES = frozenset({"info", "warning", "error"})
_NOT_PROMPTS = re.compile(
    r"\s*(?:<session_context>|<state_snapshot>|Here is (?:the user's|a summary of changes in the"
    r" user's) editor context|\Z)"
)
_USERS_COMMAND = re.compile(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\n\nThis produced the following result:",
    re.DOTALL,
)
_REFERENCE = re.compile(r"\nContent from @([^\n:]+):\n")


class _Step(NamedTuple):
    call: Call
    wire_id: str
    asked: Document
    """The input as it was first logged. The client and its hooks may change it later."""
    result: GeminiResult | None

    def claims(self) -> Iterator[Claim]:
        call, result = self.call, self.result
        told = result.text or "" if result else ""
        is_amended = tools.CHANGED_BY_HOOK in told or "modified_by_user" in call.input
        # A refusal does not say whether a hook had changed the call first.
        is_as_asked = result and result.status == "success" and not is_amended
        exchange = Exchange(
            call=self.wire_id.removeprefix(f"{call.name}__"),
            id_may_be_own=True,
            name=call.name,
            input=call.input if is_as_asked else self.asked,
            results=(told,) if result and result.status != "cancelled" else (),
            failed=result.status == "error" if result else None,
        )
        first, *others = tools.claims_for(replace(call, exchange=exchange), result)
        yield replace(first, overrules=f"{call.id} in the stream" * is_amended)
        yield from others
        room = (each.get("additional_permissions") for each in (self.asked, call.input))
        if isinstance(first, CommandRun) and next(room) != next(room):
            # It first failed in the sandbox, and ran again with the room that the user granted.
            key, script = f"{call.id} at first", first.script
            yield CommandRun(id=key, tool=call.name, line=call.line, script=script, certain=False)


class Chat:
    def __init__(self) -> None:
        self._thread = ""
        self._copied_until = ""
        self._open: dict[str, _Step] = {}
        self._unsent: dict[str, _Step] = {}
        self._finished: dict[str, set[bytes]] = {}
        self._messages: set[str] = set()
        self._prompted = False
        self._last_words: Claim | None = None

    def feed(self, line: int, record: Document) -> Iterator[Claim]:
        kind = string(record.get("type"))
        if "sessionId" in record and "id" not in record:
            self._begin(record)
            if self._copied_until:  # only the log says that those records are of an earlier run
                yield unknown("a conversation copied from the older format", line)
        elif self._copied_until and "" < string(record.get("timestamp")) <= self._copied_until:
            return
        elif kind == "gemini":
            yield from self._reply(line, record)
        elif kind == "user":
            yield from self._user(line, record)
        elif record and kind not in _ASIDES and not _JOURNAL & record.keys():
            yield unknown(
                f"a record of the unknown kind {(kind or next(iter(record)))[:60]!r}", line
            )
        if mappings(record.get("messages")):
            yield unknown("a whole conversation in one record", line)

    def finish(self) -> Iterator[Claim]:
        yield from self._abandon()
        if self._last_words:
            yield self._last_words

    def _begin(self, header: Document) -> None:
        if header.get("kind") == "subagent":
            self._thread = string(header.get("sessionId"))
        # A conversation that is resumed from the older format is first copied into a new file.
        start, last = (string(header.get(key)) for key in ("startTime", "lastUpdated"))
        with contextlib.suppress(ValueError, TypeError):
            if datetime.fromisoformat(last) - datetime.fromisoformat(start) > timedelta(seconds=1):
                self._copied_until = last

    def _abandon(self, except_in: str = "") -> Iterator[Claim]:
        """A call is cancelled more than once, and may still finish, until the next reply."""
        for key, step in list(self._open.items()):
            if step.call.turn != except_in:
                del self._open[key]
                yield from step.claims()

    def _reply(self, line: int, record: Document) -> Iterator[Claim]:
        turn, words = string(record.get("id")) or f"line {line}", string(record.get("content"))
        if words and not self._thread:
            self._last_words = last_words(words, line)
        entries = mappings(record.get("toolCalls"))
        if entries:
            yield from self._abandon(except_in=turn)
        taken: set[str] = set()
        for entry in entries:
            key, name = string(entry.get("id")), string(entry.get("name"))
            # Sub-agents make up their ids from the clock, so two of them may choose the same.
            unique = f"{self._thread} {key}".strip() + f" again at {line}" * (key in taken)
            taken.add(key)
            call = Call(unique, name, mapping(entry.get("args")), line, self._thread, turn)
            earlier = self._open.pop(unique, None)
            asked = earlier.asked if earlier else call.input
            yield from self._advance(_Step(call, key, asked, None), tools.logged_in(entry))

    def _advance(self, step: _Step, result: GeminiResult) -> Iterator[Claim]:
        call = step.call
        if result.status in _PENDING or result.status == "cancelled":
            self._open[call.id] = (
                step if result.status in _PENDING else step._replace(result=result)
            )
        elif result.status not in _FINISHED:
            state = f"{call.name} in the unknown state {result.status[:60]!r}"
            yield UnknownCall(id=call.id, tool=state, line=call.line, whole_run=True)
        else:
            digest = hashlib.sha256(spelled([call.turn, call.name, call.input, [*result]])).digest()
            if digest not in (known := self._finished.setdefault(call.id, set())):
                call = replace(call, id=f"{call.id} at {call.line}") if known else call
                known.add(digest)
                self._unsent[step.wire_id] = step = step._replace(call=call, result=result)
                yield from step.claims()

    def _user(self, line: int, record: Document) -> Iterator[Claim]:
        parts, key = mappings(record.get("content")), string(record.get("id")) or f"line {line}"
        answers = [
            mapping(part["functionResponse"]) for part in parts if "functionResponse" in part
        ]
        for answer in answers:
            yield from self._answer(line, answer)
        text = wire.text_of(record.get("displayContent") or record.get("content"))
        if answers or self._thread or key in self._messages or _NOT_PROMPTS.match(text):
            return
        self._messages.add(key)
        if typed := _USERS_COMMAND.match(text):
            script = re.sub(r"\\([\\`])", r"\1", typed[1]).strip()
            yield CommandRun(
                id=key, tool="the user's command", line=line, script=script, certain=False
            )
            return
        if self._prompted:
            yield Uncheckable(id=key, tool="a later prompt", line=line, about=text)
        else:
            self._prompted = True
            sent = wire.text_of(parts[:1])
            yield Prompt(
                id="prompt", tool="prompt", line=line, text=without_hook_context(text), sent=sent
            )
        yield from _references(key, line, [part.get("text") for part in parts])

    def _answer(self, line: int, answer: Document) -> Iterator[Claim]:
        """The result once more, as it goes to the model. If it differs, it is a second claim."""
        step, response = self._unsent.pop(string(answer.get("id")), None), answer.get("response")
        if step and step.result:
            status = "error" if "error" in mapping(response) else "success"
            again = step.result._replace(status=status, text=tools.text_in(mapping(response)))
            if again != step.result:
                call = replace(step.call, id=f"{step.call.id} at {line}", line=line)
                yield from step._replace(call=call, result=again).claims()


def _references(key: str, line: int, texts: list[object]) -> Iterator[Claim]:
    """The same heading leads a resource or a folder, so a file that was not read accuses nobody."""
    for index, (heading, body) in enumerate(pairwise(texts[1:])):
        if (named := _REFERENCE.fullmatch(string(heading))) and isinstance(body, str):
            yield FileRead(
                id=f"{key} {index}",
                tool="read_many_files",
                line=line,
                path=named[1],
                shown=(Shown(body),),
                certain=False,
            )
