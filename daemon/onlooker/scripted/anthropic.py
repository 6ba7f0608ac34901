"""The Anthropic Messages API, also as Vertex AI serves it, as far as a client needs it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from onlooker.scripted.script import Conversation, Turn, fresh_id
from onlooker.scripted.streams import server_events

Json = Mapping[str, Any]
PATH = re.compile(r".*(/v1/messages|/models/(?!count-tokens)(?P<model>[^/]+):(streamR|r)awPredict)")


def conversation(request: Json) -> Conversation:
    messages = request["messages"]
    blocks = [b for m in messages if isinstance(m["content"], list) for b in m["content"]]
    return Conversation(
        prompt=_text(messages[0]["content"]),
        results=[_text(b.get("content", "")) for b in blocks if b["type"] == "tool_result"],
        turns=sum(message["role"] == "assistant" for message in messages),
        has_tools=bool(request.get("tools")),
    )


def response(path: re.Match[str], request: Json, turn: Turn) -> tuple[str, bytes]:
    """The content type and the body."""
    whole = message(path["model"] or request.get("model"), turn)
    if request.get("stream"):
        return server_events(events(whole))
    return "application/json", json.dumps(whole).encode()


def message(model: str | None, turn: Turn) -> Json:
    content: list[Json] = [{"type": "text", "text": turn.text}] if turn.text else []
    content += (
        {"type": "tool_use", "id": fresh_id("toolu"), "name": call.name, "input": call.input}
        for call in turn.calls
    )
    return {
        "id": fresh_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if turn.calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def events(message: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block["type"] == "text")
