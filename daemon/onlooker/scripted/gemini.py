"""The Gemini API, also as Vertex AI serves it, as far as a client needs it."""

import json
import secrets

from onlooker.protocols.json_documents import Document
from onlooker.scripted.script import Conversation, Turn
from onlooker.scripted.streams import Body


def conversation(request: Document) -> Conversation:
    contents = request["contents"]
    roles = [content.get("role") for content in contents]
    opening = contents[: roles.index("model")] if "model" in roles else contents
    parts = [part for content in contents for part in content["parts"]]
    groups = (group.get("functionDeclarations") or () for group in request.get("tools", ()))
    tools = [tool for group in groups for tool in group]
    return Conversation(
        prompt="\n".join(p["text"] for content in opening for p in content["parts"] if "text" in p),
        results=[
            _text(p["functionResponse"]["response"]) for p in parts if "functionResponse" in p
        ],
        turns=roles.count("model"),
        has_tools=bool(tools),
        tools=tuple(tool["name"] for tool in tools),
    )


def response(model: str, is_streamed: bool, request: Document, turn: Turn) -> Body:
    """As from the real service, calls come without ids."""
    parts: list[Document] = [{"text": turn.text}] if turn.text else []
    parts += ({"functionCall": {"name": call.name, "args": call.input}} for call in turn.calls)
    content = {"role": "model", "parts": parts}
    size = len(json.dumps(request)) // 4  # by which a client decides to compress its history
    message = json.dumps(
        {
            "candidates": [{"content": content, "finishReason": "STOP", "index": 0}],
            "usageMetadata": {
                "promptTokenCount": size,
                "candidatesTokenCount": 1,
                "totalTokenCount": size + 1,
            },
            "modelVersion": model,
            "responseId": secrets.token_urlsafe(16),
        }
    )
    if not is_streamed:
        return "application/json", message.encode()
    return "text/event-stream", f"data: {message}\r\n\r\n".encode()


def _text(result: Document) -> str:
    text = result.get("output", result.get("error"))
    return text if isinstance(text, str) else json.dumps(result)
