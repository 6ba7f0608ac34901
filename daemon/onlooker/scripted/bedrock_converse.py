"""Amazon Bedrock's Converse API, as far as a client needs it."""

import json
from collections.abc import Iterator

from onlooker.protocols.json_documents import Document
from onlooker.scripted.script import Turn, fresh_id
from onlooker.scripted.streams import Body, amazon_events, json_body

_COST = {
    "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
    "metrics": {"latencyMs": 1},
}


def response(model: str, is_streamed: bool, request: Document, turn: Turn) -> Body:
    content: list[Document] = [{"text": turn.text}] if turn.text else []
    content += (
        {"toolUse": {"toolUseId": fresh_id("tooluse"), "name": call.name, "input": call.input}}
        for call in turn.calls
    )
    ending = {"stopReason": "tool_use" if turn.calls else "end_turn"}
    if is_streamed:
        return amazon_events(_events(content, ending))
    output = {"message": {"role": "assistant", "content": content}}
    return json_body({"output": output, **ending, **_COST})


def _events(content: list[Document], ending: Document) -> Iterator[tuple[str, Document]]:
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(content):
        place, delta = {"contentBlockIndex": index}, block
        if use := block.get("toolUse"):
            start = {"toolUse": {key: use[key] for key in ("toolUseId", "name")}}
            yield "contentBlockStart", {**place, "start": start}
            delta = {"toolUse": {"input": json.dumps(use["input"])}}
        yield "contentBlockDelta", {**place, "delta": delta}
        yield "contentBlockStop", place
    yield "messageStop", ending
    yield "metadata", _COST
