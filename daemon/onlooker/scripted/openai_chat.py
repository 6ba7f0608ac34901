"""OpenAI's Chat Completions API, as far as a client needs it."""

import json
import re
from collections.abc import Mapping
from typing import Any

from onlooker.protocols.models.messages import text_of
from onlooker.scripted.script import Conversation, Turn, fresh_id

Json = Mapping[str, Any]
PATH = re.compile(r".*/chat/completions")


def conversation(request: Json) -> Conversation:
    def said_by(role: str) -> list[str]:
        return [text_of(m.get("content")) for m in request["messages"] if m["role"] == role]

    return Conversation(
        prompt=said_by("user")[0],
        results=said_by("tool"),
        turns=len(said_by("assistant")),
        has_tools=bool(request.get("tools")),
    )


def response(path: re.Match[str], request: Json, turn: Turn) -> tuple[str, bytes]:
    """The content type and the body."""
    message: dict[str, Any] = {"role": "assistant", "content": turn.text or None}
    for index, call in enumerate(turn.calls):
        function = {"name": call.name, "arguments": json.dumps(call.input)}
        asked = {"index": index, "id": fresh_id("call"), "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(asked)
    head = {"id": fresh_id("chatcmpl"), "created": 0, "model": request.get("model")}
    ending = {"index": 0, "finish_reason": "tool_calls" if turn.calls else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not request.get("stream"):
        whole = {"object": "chat.completion", "choices": [ending | {"message": message}]}
        return "application/json", json.dumps(head | whole | {"usage": usage}).encode()
    head["object"] = "chat.completion.chunk"
    chunks = [
        json.dumps(head | {"choices": [{"index": 0, "delta": message}]}),
        json.dumps(head | {"choices": [ending | {"delta": {}}], "usage": usage}),
        "[DONE]",
    ]
    return "text/event-stream", "".join(f"data: {chunk}\n\n" for chunk in chunks).encode()
