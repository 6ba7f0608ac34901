"""The Anthropic Messages API, also as Vertex AI serves it, as far as a client needs it."""

import json
from collections.abc import Iterator

from onlooker.protocols.json_documents import Document
from onlooker.scripted.script import Turn, fresh_id
from onlooker.scripted.streams import Body, json_body, server_events


def response(model: str, is_streamed: bool, request: Document, turn: Turn) -> Body:
    whole = message(model, turn)
    return server_events(events(whole)) if is_streamed else json_body(whole)


def message(model: str, turn: Turn) -> Document:
    content: list[Document] = [{"type": "text", "text": turn.text}] if turn.text else []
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


def events(message: Document) -> Iterator[Document]:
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
