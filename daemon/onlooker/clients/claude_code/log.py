"""Records to calls. The stored log and `stream-json` differ only in how they spell a few keys."""

import re
from collections.abc import Iterator
from dataclasses import replace

from onlooker.clients.calls import Call, claims_for
from onlooker.clients.claims import (
    Claim,
    CommandRun,
    Exchange,
    LastWords,
    Prompt,
    Uncheckable,
    UnknownCall,
)
from onlooker.clients.claude_code.tools import kind_of, result_of
from onlooker.protocols.json_documents import Document, mapping, mappings, parsed, string
from onlooker.protocols.models.messages import text_of

_SLASH_COMMAND = re.compile(
    r"(?:<command-message>[^<]*</command-message>\s*)?<command-name>(/[^<]*)</command-name>"
    r"(?:\s*<command-message>[^<]*</command-message>)?(?:\s*<command-args>(.*)</command-args>)?",
    re.DOTALL,
)
_TYPED_COMMAND = re.compile(r"<bash-input> ?(.*)</bash-input>", re.DOTALL)


class ClaudeLog:
    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._open: dict[str, Call] = {}
        self._answered: set[str] = set()
        self._early: dict[str, tuple[int, Document, Document]] = {}
        """Results that were logged before their calls, each with its line and its record."""
        self._prompted = False
        self._last_words: LastWords | None = None

    def feed(self, line: int, record: Document) -> Iterator[Claim]:
        kind, identity = record.get("type"), string(record.get("uuid"))
        if kind in ("user", "assistant"):
            if identity in self._seen:
                return  # a resumed conversation repeats its records
            if identity:
                self._seen.add(identity)
            yield from (self._user if kind == "user" else self._assistant)(line, record)
        elif kind == "call-started":
            name, key = string(record.get("name")), string(record.get("toolUseId"))
            if key not in self._answered:
                given = mapping(record.get("input"))
                self._open.setdefault(
                    key, Call(key, name, given, line, exchange=Exchange(call=key))
                )
        elif (attached := mapping(record.get("attachment"))).get("hookEvent") == "PreToolUse":
            self._rewrite(string(attached.get("toolUseID")), string(attached.get("stdout")))

    def finish(self) -> Iterator[Claim]:
        for call in self._open.values():
            yield from claims_for(call, kind_of(call.name), None)
        for key, (line, _, _) in self._early.items():
            yield UnknownCall(id=key, tool="a result with no call", line=line, whole_run=True)
        if self._last_words:
            yield self._last_words

    def _rewrite(self, key: str, answer: str) -> None:
        updated = mapping(mapping(parsed(answer)).get("hookSpecificOutput")).get("updatedInput")
        if (call := self._open.get(key)) and isinstance(updated, dict):
            self._open[key] = replace(call, input=updated)

    def _assistant(self, line: int, record: Document) -> Iterator[Claim]:
        message = mapping(record.get("message"))
        thread, model, reply = _thread(record), string(message.get("model")), message.get("id")
        for block in mappings(message.get("content")):
            if block.get("type") == "tool_use":
                key, turn = string(block.get("id")), string(reply) or f"line {line}"
                if (earlier := self._open.get(key)) and earlier.turn:
                    yield from claims_for(earlier, kind_of(earlier.name), None)
                name, given = string(block.get("name")), mapping(block.get("input"))
                asked = Exchange(turn, model, call=key, name=name, input=given)
                cwd = string(record.get("cwd")) or None
                self._open[key] = Call(key, name, given, line, thread, turn, cwd, asked)
                if key in self._early:
                    yield from self._answer(*self._early.pop(key))
        if (words := text_of(message.get("content"))) and not thread:
            # The client words an API error itself, and says so in the model's place.
            said = None if model == "<synthetic>" else Exchange(string(reply), model, words)
            self._last_words = LastWords(line=line, text=words, exchange=said)

    def _answer(self, line: int, block: Document, record: Document) -> Iterator[Claim]:
        key = string(block.get("tool_use_id"))
        if (call := self._open.pop(key, None)) is None:
            self._early[key] = line, block, record
            return
        result = result_of(call.name, call.input, block, record)
        if cwd := string(record.get("cwd")):  # calls of one turn may have moved it since
            result.more["folders"] = tuple(filter(None, (call.cwd, cwd)))
        asked = call.exchange if call.turn else None
        asked = asked or Exchange(call=key, name=call.name, input=call.input)
        told = replace(asked, results=(result.text or "",), failed=result.state != "done")
        # An id that is used again is a second claim, which needs a second fact.
        unique = f"{key} at {call.line}" if key in self._answered else key
        self._answered.add(key)
        yield from claims_for(replace(call, id=unique, exchange=told), kind_of(call.name), result)

    def _user(self, line: int, record: Document) -> Iterator[Claim]:
        content = mapping(record.get("message")).get("content")
        results = [block for block in mappings(content) if block.get("type") == "tool_result"]
        shared = {key: record[key] for key in record.keys() & {"cwd", "tool_result_meta"}}
        for block in results:
            yield from self._answer(line, block, record if len(results) == 1 else shared)
        asides = ("isMeta", "isCompactSummary", "isSynthetic")
        if results or _thread(record) or any(map(record.get, asides)):
            return
        text, key = text_of(content), string(record.get("uuid")) or f"line {line}"
        if typed := _TYPED_COMMAND.fullmatch(text):
            yield CommandRun(
                id=key, tool="a typed command", line=line, script=typed[1], certain=False
            )
        elif self._prompted:
            yield Uncheckable(id=key, tool="a later prompt", line=line, about=text)
        else:
            self._prompted = True
            if command := _SLASH_COMMAND.fullmatch(text):
                text = f"{command[1]} {command[2] or ''}"
            yield Prompt(id="prompt", tool="prompt", line=line, text=text)


def _thread(record: Document) -> str:
    sidechain = "sidechain" if record.get("isSidechain") else ""
    return string(record.get("parent_tool_use_id")) or string(record.get("agentId")) or sidechain
