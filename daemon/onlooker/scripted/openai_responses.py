"""OpenAI's Responses API, as far as a client needs it.

A free-text tool takes its text as `input`: `call("apply_patch", input=PATCH)`. A tool in a
namespace is called by its own name, or as `NAMESPACE.NAME` if the request omits it.
"""

import json
from collections.abc import Iterator
from itertools import groupby, takewhile

from onlooker.protocols.json_documents import Document
from onlooker.scripted.script import Conversation, ToolCall, Turn, fresh_id


class History:
    """Replies by their ids, since a request may give only what is new after one of them."""

    def __init__(self) -> None:
        self._items: dict[str, list[Document]] = {}

    def expanded(self, request: Document) -> Document | None:
        """With all of its input, or None if it continues a reply that was never given."""
        previous = request.get("previous_response_id")
        earlier = self._items.get(previous) if previous else []
        return None if earlier is None else {**request, "input": earlier + _items(request)}

    def keep(self, request: Document, reply: Document) -> None:
        self._items[reply["id"]] = _items(request) + reply["output"]


def conversation(request: Document) -> Conversation:
    items = _items(request)
    # A sub-agent may be given its parent's history ahead of its own task.
    handed = [n for n, item in enumerate(items) if _is_handover(item)]
    items = items[max(handed, default=0) :]
    opening = takewhile(lambda item: not _is_models(item), items)
    return Conversation(
        prompt="\n".join(_text(item["content"]) for item in opening if _is_task(item)),
        results=[_text(item["output"]) for item in items if "output" in item],
        turns=sum(is_models for is_models, _ in groupby(items, _is_models)),
        has_tools=bool(_tools(request)),
        tools=tuple(tool["name"] for tool in _tools(request)),
    )


def reply(request: Document, turn: Turn) -> Document:
    output: list[Document] = []
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        output += [
            {"type": "message", "id": fresh_id("msg"), "role": "assistant", "content": content}
        ]
    output += (_call(call, _tools(request)) for call in turn.calls)
    return {
        "id": fresh_id("resp"),
        "object": "response",
        "model": request.get("model"),
        "status": "completed",
        "output": output,
        "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
    }


def events(whole: Document) -> Iterator[Document]:
    yield {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}}
    for index, item in enumerate(whole["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": whole}


def _call(call: ToolCall, tools: list[Document]) -> Document:
    fitting = (t for t in tools if call.name in (t["name"], f"{t.get('namespace')}.{t['name']}"))
    namespace, _, name = call.name.rpartition(".")
    tool = next(fitting, {"name": name} | ({"namespace": namespace} if namespace else {}))
    item = {key: tool[key] for key in ("name", "namespace") if key in tool}
    item["call_id"] = fresh_id("call")
    if tool.get("type") == "custom":
        return {"type": "custom_tool_call", **item, "input": call.input.get("input", "")}
    return {"type": "function_call", **item, "arguments": json.dumps(call.input)}


def _items(request: Document) -> list[Document]:
    given = request.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _tools(request: Document) -> list[Document]:
    """Those of the request, and those that its items add, with namespaces opened."""
    tools: list[Document] = []
    for tool in (t for holder in [request, *_items(request)] for t in holder.get("tools") or ()):
        inner = [{**each, "namespace": tool["name"]} for each in tool.get("tools", ())]
        tools += inner or [{"name": tool["type"], **tool}]
    return tools


def _is_models(item: Document) -> bool:
    return item.get("role") == "assistant" or item.get("type", "").endswith("_call")


def _is_task(item: Document) -> bool:
    return item.get("role") == "user" or _is_handover(item)


def _is_handover(item: Document) -> bool:
    return item.get("type") == "agent_message" and "NEW_TASK" in _text(item["content"][:1])


def _text(content: str | list[Document]) -> str:
    if isinstance(content, str):
        return content
    texts = (part.get("text", part.get("encrypted_content")) for part in content)
    return "\n".join(text for text in texts if text is not None)
