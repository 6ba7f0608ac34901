"""OpenAI's Chat Completions API, which many other providers serve too."""

import re
from collections.abc import Sequence

from onlooker.wire.documents import Document, mapping, mappings, string
from onlooker.wire.models.talk import (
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
    calls: dict[str, list[Document]] = {}
    for part in parts:
        said.id = said.id or string(part.get("id"))
        said.model = said.model or string(part.get("model"))
        for choice in mappings(part.get("choices")):
            message = mapping(choice.get("delta") or choice.get("message"))
            words.append(text_of(message.get("content")))
            for place, call in enumerate(mappings(message.get("tool_calls"))):
                calls.setdefault(f"{choice.get('index')} {call.get('index', place)}", []).append(
                    call
                )
    for pieces in calls.values():
        functions = [mapping(piece.get("function")) for piece in pieces]
        text = "".join(string(f.get("arguments")) for f in functions)
        name = next(filter(None, (string(f.get("name")) for f in functions)), "")
        said.calls.append(AskedCall(string(pieces[0].get("id")), name, arguments_of(text), text))
    said.text = "".join(words)
    return said
