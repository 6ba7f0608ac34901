"""OpenAI's Responses API."""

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

PATH = re.compile(r".*/responses")
_ENDINGS = ("response.completed", "response.failed", "response.incomplete", "error")


def request(body: Document, model: str) -> ModelRequest:
    sent, given = ModelRequest(string(body.get("model")) or model), body.get("input")
    sent.prompts += [given] if isinstance(given, str) else []
    for item in mappings(given):
        if item.get("role") == "user":
            sent.prompts.append(text_of(item.get("content")))
        elif string(item.get("type")).endswith("_call_output"):
            sent.results[string(item.get("call_id"))] = SentResult(_output(item.get("output")))
    return sent


def _output(output: object) -> str:
    """That of the built-in shell is a list, with the two streams of each command."""
    streams = (run.get(name) for run in mappings(output) for name in ("stdout", "stderr"))
    return text_of(output) or "".join(map(string, streams))


def is_last(event: Document) -> bool:
    """On a WebSocket, one reply follows another with nothing else to part them."""
    return event.get("type") in _ENDINGS


def reply(parts: Sequence[Document]) -> ModelReply:
    whole: Document = {}
    items: list[Document] = []
    for part in parts:
        if part.get("type") == "response.output_item.done":
            items.append(mapping(part.get("item")))
        elif "response" in part or "output" in part:
            whole = mapping(part.get("response")) or part
    said = ModelReply(string(whole.get("id")), string(whole.get("model")))
    for item in items or mappings(whole.get("output")):
        key, kind = string(item.get("call_id")), string(item.get("type"))
        if kind == "message":
            said.text += text_of(item.get("content"))
        elif kind == "function_call":
            text = string(item.get("arguments"))
            said.calls.append(AskedCall(key, string(item.get("name")), arguments_of(text), text))
        elif key:  # a custom tool with free text, or a built-in one that the client runs
            given = item.get("input") or item.get("action") or item.get("operation")
            said.calls.append(AskedCall(key, string(item.get("name")) or kind, given))
    return said
