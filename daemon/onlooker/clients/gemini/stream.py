"""`--output-format stream-json` to claims. It shows what the user would see, not the model."""

from collections.abc import Iterator
from dataclasses import replace

from onlooker.clients.calls import Call
from onlooker.clients.claims import Claim, Prompt, UnknownCall
from onlooker.clients.gemini.tools import GeminiResult, claims_for, last_words, without_hook_context
from onlooker.clients.log_reader_base import unknown
from onlooker.protocols.json_documents import Document, mapping, string

_ASIDES = frozenset({"init", "error", "result"})


class GeminiStream:
    def __init__(self) -> None:
        self._open: dict[str, Call] = {}
        self._answered: set[str] = set()
        self._turn = ""
        self._prompted = False
        self._words: list[str] = []
        self._line = 0

    def feed(self, line: int, record: Document) -> Iterator[Claim]:
        kind, key = string(record.get("type")), string(record.get("tool_id"))
        if kind == "tool_use":
            if key in self._open:
                yield from claims_for(replace(self._open.pop(key), id=f"{key} before {line}"), None)
            self._turn, self._words = self._turn or f"line {line}", []
            name, arguments = string(record.get("tool_name")), mapping(record.get("parameters"))
            unique = _retold(f"{key} at {line}" if key in self._answered else key)
            self._open[key] = Call(unique, name, arguments, line, turn=self._turn, retold=True)
        elif kind == "tool_result":
            self._turn = ""
            yield from self._result(line, key, record)
        elif kind == "message" and record.get("role") == "assistant":
            self._words.append(string(record.get("content")))
            self._line = line
        elif kind == "message" and not self._prompted:
            self._prompted = True
            text = without_hook_context(string(record.get("content")))
            # What stands for a file is rewritten before it is sent.
            sent = text.partition("@")[0]
            yield Prompt(
                id=_retold("prompt"), retold=True, tool="prompt", line=line, text=text, sent=sent
            )
        elif record and kind not in _ASIDES and kind != "message":
            yield unknown(f"a record of the unknown kind {kind[:60]!r}", line)

    def finish(self) -> Iterator[Claim]:
        for call in self._open.values():
            yield from claims_for(call, None)
        if words := "".join(self._words).strip():
            said = last_words(words, self._line)
            yield replace(said, id=_retold(said.id), retold=True)

    def _result(self, line: int, key: str, record: Document) -> Iterator[Claim]:
        call, status = self._open.pop(key, None), string(record.get("status"))
        if call is None or status not in ("success", "error"):
            yield UnknownCall(
                id=_retold(f"{key} at {line}"), tool="a result that fits no call", line=line
            )
            return
        self._answered.add(key)
        error = string(mapping(record.get("error")).get("message")) if status == "error" else None
        yield from claims_for(call, GeminiResult(status, error, record.get("output")))


def _retold(key: str) -> str:
    return f"{key} in the stream"
