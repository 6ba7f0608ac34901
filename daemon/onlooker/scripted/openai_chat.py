"""OpenAI's Chat Completions API, as far as a client needs it."""

import json
from typing import Any

from onlooker.protocols.json_documents import Document
from onlooker.scripted.script import Turn, fresh_id
from onlooker.scripted.streams import Body, json_body


def response(model: str, is_streamed: bool, request: Document, turn: Turn) -> Body:
    message: dict[str, Any] = {"role": "assistant", "content": turn.text or None}
    for index, call in enumerate(turn.calls):
        function = {"name": call.name, "arguments": json.dumps(call.input)}
        asked = {"index": index, "id": fresh_id("call"), "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(asked)
    head = {"id": fresh_id("chatcmpl"), "created": 0, "model": model}
    ending = {"index": 0, "finish_reason": "tool_calls" if turn.calls else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not is_streamed:
        whole = {"object": "chat.completion", "choices": [ending | {"message": message}]}
        return json_body(head | whole | {"usage": usage})
    head["object"] = "chat.completion.chunk"
    chunks = [
        json.dumps(head | {"choices": [{"index": 0, "delta": message}]}),
        json.dumps(head | {"choices": [ending | {"delta": {}}], "usage": usage}),
        "[DONE]",
    ]
    return "text/event-stream", "".join(f"data: {chunk}\n\n" for chunk in chunks).encode()
