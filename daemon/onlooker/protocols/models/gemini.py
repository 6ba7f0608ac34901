"""The Gemini API. Its calls may have no ids, and are then known by their names."""

import json
import re
from collections.abc import Sequence
from typing import Any

from onlooker.protocols.json_documents import Document, mapping, mappings, string
from onlooker.protocols.limits import MAX_DEPTH
from onlooker.protocols.models.messages import (
    AskedCall,
    ModelReply,
    ModelRequest,
    SentResult,
    text_of,
)

PATH = re.compile(r".*?(/models/(?P<model>[^/]+))?:(streamG|g)enerateContent")
_STEP = re.compile(r"""\.([^.\[]+)|\[['"](.*?)['"]\]|\[(\d{1,9})\]""")
_VALUES = ("stringValue", "numberValue", "boolValue")


def request(body: Document, model: str) -> ModelRequest:
    sent = ModelRequest(string(body.get("model")) or model)
    for turn in mappings((mapping(body.get("request")) or body).get("contents")):
        if turn.get("role", "user") == "user" and (text := text_of(turn.get("parts"))):
            sent.prompts.append(text)
        for part in mappings(turn.get("parts")):
            if answer := mapping(part.get("functionResponse")):
                given = mapping(answer.get("response"))
                text = string(given.get("output") or given.get("error")) or json.dumps(given)
                key = string(answer.get("id") or answer.get("name"))
                sent.results[key] = SentResult(text, "error" in given)
    return sent


def reply(parts: Sequence[Document]) -> ModelReply:
    said, words = ModelReply(), []
    calls: list[list[Document]] = []
    for chunk in (mapping(part.get("response")) or part for part in parts):
        said.id = said.id or string(chunk.get("responseId"))
        said.model = said.model or string(chunk.get("modelVersion"))
        for candidate in mappings(chunk.get("candidates")):
            for part in mappings(mapping(candidate.get("content")).get("parts")):
                words.append("" if part.get("thought") else string(part.get("text")))
                call = mapping(part.get("functionCall"))
                if call.get("name"):
                    calls.append([call])
                elif call and calls:  # Vertex AI may stream a call's arguments
                    calls[-1].append(call)
    for pieces in calls:
        name = string(pieces[0]["name"])
        key = next(filter(None, (string(piece.get("id")) for piece in pieces)), name)
        said.calls.append(AskedCall(key, name, _arguments(pieces)))
    said.text = "".join(words)
    return said


def _arguments(pieces: Sequence[Document]) -> Any:
    given: Any = {}
    for piece in pieces:
        for fragment in mappings(piece.get("partialArgs")):
            steps = _STEP.findall(string(fragment.get("jsonPath")))[:MAX_DEPTH]
            value = next((fragment[kind] for kind in _VALUES if kind in fragment), None)
            given = _with(given, steps, value)
        given = piece.get("args") or given
    return given


def _with(held: Any, steps: Sequence[tuple[str, str, str]], value: Any) -> Any:
    """What is held, with the value put at the end of these steps. Pieces of a string add up."""
    if not steps:
        return held + value if isinstance(held, str) and isinstance(value, str) else value
    (name, quoted, index), rest = steps[0], steps[1:]
    if not index:
        fields = mapping(held)
        return {**fields, name or quoted: _with(fields.get(name or quoted), rest, value)}
    items = held if isinstance(held, list) else []
    at = min(int(index), len(items))
    return [*items[:at], _with(next(iter(items[at:]), None), rest, value), *items[at + 1 :]]
