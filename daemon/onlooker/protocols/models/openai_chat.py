"""OpenAI's Chat Completions API, which many other providers serve too."""

import re
from collections.abc import Sequence

from onlooker.protocols.json_documents import Document, mapping, mappings, string
from onlooker.protocols.models.messages import (
    AskedCall,
    ModelReply,
    ModelRequest,
    SentResult,
    arguments_of,
    text_of,
)

PATH = re.compile(r".*/chat/completions")


def request(body: Document, model: str) -> ModelRequest:
    sent = ModelRequest(string(body.get("model")) or model)
    for message in mappings(body.get("messages")):
        text = text_of(message.get("content"))
        if message.get("role") == "user":
            sent.prompts.append(text)
        elif message.get("role") == "tool":
            sent.results[string(message.get("tool_call_id"))] = SentResult(text)
    return sent


def reply(parts: Sequence[Document]) -> ModelReply:
    said, words = ModelReply(), []
    calls: list[list[Document]] = []
    latest: dict[str, list[Document]] = {}
    for part in parts:
        said.id = said.id or string(part.get("id"))
        said.model = said.model or string(part.get("model"))
        for choice in mappings(part.get("choices")):
            message = mapping(choice.get("delta") or choice.get("message"))
            words.append(text_of(message.get("content")))
            for call in mappings(message.get("tool_calls")):
                place = f"{choice.get('index')} {call.get('index')}"
                if place not in latest or _starts_another(call, latest[place][0]):
                    calls.append([])
                    latest[place] = calls[-1]
                latest[place].append(call)
    for pieces in calls:
        functions = [mapping(piece.get("function")) for piece in pieces]
        text = "".join(string(f.get("arguments")) for f in functions)
        name = next(filter(None, (string(f.get("name")) for f in functions)), "")
        said.calls.append(AskedCall(string(pieces[0].get("id")), name, arguments_of(text), text))
    said.text = "".join(words)
    return said


def _starts_another(piece: Document, first: Document) -> bool:
    """Some providers number no call, or give them all the number 0."""
    if piece.get("id") and first.get("id"):
        return bool(piece["id"] != first["id"])
    return piece.get("index") is None and bool(mapping(piece.get("function")).get("name"))
