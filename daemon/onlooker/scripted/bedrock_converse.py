"""Amazon Bedrock's Converse API, as far as a client needs it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from onlooker.protocols.models.messages import text_of
from onlooker.scripted.script import Conversation, Turn, fresh_id
from onlooker.scripted.streams import amazon_events

Json = Mapping[str, Any]
PATH = re.compile(r".*/model/.+/converse(?P<stream>-stream)?")
_COST = {
    "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
    "metrics": {"latencyMs": 1},
}


def conversation(request: Json) -> Conversation:
    messages = request["messages"]
    blocks = [block for message in messages for block in message["content"]]
    return Conversation(
        prompt=text_of(messages[0]["content"]),
        results=[text_of(b["toolResult"]["content"]) for b in blocks if "toolResult" in b],
        turns=sum(message["role"] == "assistant" for message in messages),
        has_tools=bool(request.get("toolConfig")),
    )


def response(path: re.Match[str], request: Json, turn: Turn) -> tuple[str, bytes]:
    """The content type and the body."""
    content: list[Json] = [{"text": turn.text}] if turn.text else []
    content += (
        {"toolUse": {"toolUseId": fresh_id("tooluse"), "name": call.name, "input": call.input}}
        for call in turn.calls
    )
    ending = {"stopReason": "tool_use" if turn.calls else "end_turn"}
    if path["stream"]:
        return amazon_events(_events(content, ending))
    output = {"message": {"role": "assistant", "content": content}}
    return "application/json", json.dumps({"output": output, **ending, **_COST}).encode()


def _events(content: list[Json], ending: Json) -> Iterator[tuple[str, Json]]:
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
