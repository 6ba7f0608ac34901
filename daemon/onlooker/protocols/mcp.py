"""MCP on any transport, in every revision: tool calls with their replies, and tool lists."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from onlooker.protocols.json_documents import Document, mapping, mappings, spelled, string

_OPENING = frozenset({"initialize", "server/discover", "tools/list", "tools/call"})
_TASK_QUERIES = ("tasks/result", "tasks/get")


@dataclass(eq=False)
class McpToolCall:
    """One logical call, however many requests it took."""

    id: object
    name: str
    arguments: Any
    result: Document | None = None
    error: Document | None = None
    """A failure of the protocol. A tool's own failure is a result with `isError`."""
    cancelled: bool = False

    @property
    def failed(self) -> bool:
        return self.error is not None or bool(self.result and self.result.get("isError"))

    @property
    def text(self) -> str:
        blocks = mappings(mapping(self.result).get("content"))
        return "\n".join(string(b.get("text")) for b in blocks if b.get("type") == "text")


class Asked(NamedTuple):
    call: McpToolCall


class Answered(NamedTuple):
    call: McpToolCall


class Listed(NamedTuple):
    tools: list[Document]


Event = Asked | Answered | Listed


def is_rpc(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return "jsonrpc" in mapping(first)


class McpSession:
    def __init__(self) -> None:
        self.is_mcp = False
        """A language server speaks JSON-RPC too, but asks for none of these things."""
        self._waiting: dict[bytes, McpToolCall | None] = {}
        self._early: dict[bytes, Document] = {}
        self._interrupted: list[McpToolCall] = []
        self._tasks: dict[str, McpToolCall] = {}

    def feed(self, from_client: bool, value: object) -> Iterator[Event]:
        """Take one message, or a batch of them."""
        for message in mappings(value if isinstance(value, list) else [value]):
            key = spelled(message.get("id"))
            if from_client and "method" in message:
                yield from self._request(key, message)
            elif not from_client and "method" not in message:
                yield from self._reply(key, message)
            elif not from_client and string(message["method"]).startswith("notifications/tasks"):
                task = mapping(message.get("params"))
                if call := self._tasks.get(string(task.get("taskId"))):
                    yield from _concluded(call, task)

    def _request(self, key: bytes, message: Document) -> Iterator[Event]:
        method, params = string(message["method"]), mapping(message.get("params"))
        self.is_mcp |= method in _OPENING and (
            method != "initialize" or "protocolVersion" in params
        )
        if method == "tools/call":
            call = McpToolCall(
                message.get("id"), string(params.get("name")), params.get("arguments")
            )
            call.arguments = {} if call.arguments is None else call.arguments
            continues = "requestState" in params or "inputResponses" in params
            earlier = self._resumed(call) if continues else None
            self._waiting[key] = earlier or call
            yield from () if earlier else [Asked(call)]
        elif method == "tools/list":
            self._waiting[key] = None
        elif method in _TASK_QUERIES and string(params.get("taskId")) in self._tasks:
            self._waiting[key] = self._tasks[string(params.get("taskId"))]
        elif method == "tasks/cancel" and string(params.get("taskId")) in self._tasks:
            self._tasks[string(params.get("taskId"))].cancelled = True
        elif method == "notifications/cancelled":
            self._cancel(spelled(params.get("requestId")))
        if early := self._early.pop(key, None):
            yield from self._reply(key, early)
        elif "id" in message:
            self._waiting.setdefault(key, None)

    def _cancel(self, key: bytes) -> None:
        if call := self._waiting.get(key):
            call.cancelled = True

    def _resumed(self, call: McpToolCall) -> McpToolCall | None:
        for earlier in self._interrupted[-64:]:
            if (earlier.name, spelled(earlier.arguments)) == (call.name, spelled(call.arguments)):
                self._interrupted.remove(earlier)
                return earlier
        return None

    def _reply(self, key: bytes, message: Document) -> Iterator[Event]:
        if key not in self._waiting:
            # One thread's read can be recorded before another's write that it answers.
            self._early = {key: message}
            return
        call, result = self._waiting.pop(key), mapping(message.get("result"))
        task = mapping(result.get("task")) or (result if "taskId" in result else {})
        if call is None:
            yield from [Listed(mappings(result["tools"]))] if "tools" in result else ()
        elif result.get("resultType") == "input_required":
            self._interrupted.append(call)
        else:
            self._tasks |= {string(task.get("taskId")): call} if task else {}
            yield from _concluded(call, task or {"result": {}, **message})


def _concluded(call: McpToolCall, outcome: Document) -> Iterator[Answered]:
    """`outcome` is a reply, or the state of a task, which may still be at work."""
    call.cancelled |= outcome.get("status") == "cancelled"
    if call.result is None and call.error is None and outcome.keys() & {"result", "error"}:
        if outcome.get("error") is not None:
            call.error = mapping(outcome["error"])
        else:
            call.result = mapping(outcome.get("result"))
        yield Answered(call)
