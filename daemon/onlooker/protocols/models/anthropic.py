"""The Anthropic Messages API, also as Vertex AI serves it."""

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

PATH = re.compile(r".*(/v1/messages|/models/(?!count-tokens)(?P<model>[^/]+):(streamR|r)awPredict)")


def request(body: Document, model: str) -> ModelRequest:
    sent = ModelRequest(string(body.get("model")) or model)
    for message in mappings(body.get("messages")):
        if message.get("role") != "user":
            continue
        if text := text_of(message.get("content")):
            sent.prompts.append(text)
        for block in mappings(message.get("content")):
            if block.get("type") == "tool_result":
                result = SentResult(text_of(block.get("content")), bool(block.get("is_error")))
                sent.results[string(block.get("tool_use_id"))] = result
    return sent


def reply(parts: Sequence[Document]) -> ModelReply:
    message: Document = {}
    blocks: dict[str, tuple[Document, list[str]]] = {}
    for part in parts:
        kind, index = part.get("type"), str(part.get("index"))
        if kind in ("message", "message_start"):
            message = mapping(part.get("message")) or part
            blocks = {str(n): (b, []) for n, b in enumerate(mappings(message.get("content")))}
        elif kind == "content_block_start":
            blocks[index] = mapping(part.get("content_block")), []
        elif kind == "content_block_delta" and index in blocks:
            delta = mapping(part.get("delta"))
            blocks[index][1].append(string(delta.get("text") or delta.get("partial_json")))
    said = ModelReply(string(message.get("id")), string(message.get("model")))
    for block, deltas in blocks.values():
        if block.get("type") == "text":
            said.text += string(block.get("text")) + "".join(deltas)
        elif block.get("type") == "tool_use":
            text = "".join(deltas)
            given = arguments_of(text) if text else block.get("input", {})
            key, name = string(block.get("id")), string(block.get("name"))
            said.calls.append(AskedCall(key, name, given, text))
    return said
