"""Amazon Bedrock's Converse API."""

import re
from collections.abc import Sequence

from onlooker.protocols.json_documents import Document, compact, mapping, mappings, string
from onlooker.protocols.models.messages import (
    AskedCall,
    ModelReply,
    ModelRequest,
    SentResult,
    arguments_of,
    text_of,
)

PATH = re.compile(r".*/model/(?P<model>.+)/converse(-stream)?")


def request(body: Document, model: str) -> ModelRequest:
    sent = ModelRequest(model)
    for message in (each for each in mappings(body.get("messages")) if each.get("role") == "user"):
        sent.prompts += filter(None, [text_of(message.get("content"))])
        for block in mappings(message.get("content")):
            if result := mapping(block.get("toolResult")):
                parts = mappings(result.get("content"))
                text = text_of(parts) or "\n".join(compact(p["json"]) for p in parts if "json" in p)
                failed = result.get("status") == "error"
                sent.results[string(result.get("toolUseId"))] = SentResult(text, failed)
    return sent


def reply(parts: Sequence[Document]) -> ModelReply:
    blocks: dict[str, list[Document]] = {}
    for part in parts:
        whole = mappings(mapping(mapping(part.get("output")).get("message")).get("content"))
        blocks |= {str(index): [block] for index, block in enumerate(whole)}
        if piece := mapping(part.get("start") or part.get("delta")):
            blocks.setdefault(str(part.get("contentBlockIndex")), []).append(piece)
    said = ModelReply()
    for pieces in blocks.values():
        said.text += "".join(string(piece.get("text")) for piece in pieces)
        if use := mapping(pieces[0].get("toolUse")):
            text = "".join(string(mapping(piece.get("toolUse")).get("input")) for piece in pieces)
            given = arguments_of(text) if text else use.get("input", {})
            key, name = string(use.get("toolUseId")), string(use.get("name"))
            said.calls.append(AskedCall(key, name, given, text))
    return said
