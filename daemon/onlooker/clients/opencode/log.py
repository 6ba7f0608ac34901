"""Records to claims. A record holds one part of a message: a text, or a call with its result."""

import re
from collections.abc import Iterator

from onlooker.clients.calls import Call, claims_for
from onlooker.clients.claims import Claim, Exchange, LastWords, Prompt, Uncheckable, UnknownCall
from onlooker.clients.opencode import tools
from onlooker.protocols.json_documents import Document, mapping, string

_BY_USER = "The following tool was executed by the user"
_ARGUMENT = r""""((?:[^"]|(?<=\\)")*)"(?= |\n|\Z)|[^ \n]+"""
_ARGUMENTS = re.compile(rf"(?:(?:{_ARGUMENT}) ?)*")


class OpenCodeLog:
    def __init__(self) -> None:
        self._uses: dict[str, int] = {}
        self._prompted = False
        self._by_user = False
        self._last_words: LastWords | None = None

    def feed(self, line: int, record: Document) -> Iterator[Claim]:
        kind, part = record.get("type"), mapping(record.get("part"))
        if kind == "tool_use":
            yield from self._call(line, record, part)
        elif kind == "unreadable":
            tool = "a part of its store of an unknown shape"
            yield UnknownCall(id=f"line {line}", tool=tool, line=line, whole_run=True)
        elif kind == "text" and not record.get("subagent"):
            yield from self._text(line, record, part)

    def finish(self) -> Iterator[Claim]:
        if self._last_words:
            yield self._last_words

    def _call(self, line: int, record: Document, part: Document) -> Iterator[Claim]:
        key = string(part.get("callID"))
        self._uses[key] = use = self._uses.get(key, 0) + 1  # some providers use an id again
        identity = key if use == 1 else f"{key} again {use}"
        if self._by_user:
            self._by_user = False
            yield UnknownCall(id=identity, tool="a command that the user typed", line=line)
            return
        name, state = string(part.get("tool")), mapping(part.get("state"))
        given, (kind, result) = mapping(state.get("input")), tools.read(name, state)
        exchange: Exchange | None = Exchange(call=key, id_may_be_own=True)
        if name == "task" and given.get("command"):
            exchange = None  # a command of the user's may start a sub-agent that no model asked for
        elif result and name != "invalid":  # which stands for any call that made no sense to it
            told = (result.text or "",)
            exchange = Exchange(call=key, id_may_be_own=True, name=name, input=given, results=told)
        thread, turn = string(record.get("sessionID")), string(part.get("messageID"))
        cwd = string(record.get("cwd")) or None
        call = Call(identity, name, given, line, thread, turn, cwd, exchange)
        yield from claims_for(call, kind, result)

    def _text(self, line: int, record: Document, part: Document) -> Iterator[Claim]:
        text = string(part.get("text"))
        if part.get("synthetic"):
            self._by_user = text == _BY_USER
        elif record.get("role") != "user":
            said, resumed = Exchange("", "", text), bool(record.get("resumed"))
            words = LastWords(line=line, text=text, exchange=said, resumed=resumed)
            self._last_words = words if text.strip() else self._last_words
        elif self._prompted:
            yield Uncheckable(id=f"line {line}", tool="a later prompt", line=line, about=text)
        else:
            self._prompted = True
            yield Prompt(id="prompt", tool="prompt", line=line, text=text, given_as=_unquoted(text))


def _unquoted(text: str) -> str:
    """The client puts quotes around an argument that has a space in it. Its input follows."""
    given = _ARGUMENTS.match(text)
    assert given
    bare = re.sub(_ARGUMENT, lambda word: (word[1] or "").replace('\\"', '"') or word[0], given[0])
    return bare + text[given.end() :]
