"""MCP sessions on every transport, and the calls and tool lists in them."""

from collections.abc import Hashable

from onlooker.observed.entities import Moment, Process
from onlooker.observed.traffic.entities import McpCall, McpChannel, ToolChange
from onlooker.protocols import mcp
from onlooker.protocols.json_documents import Document, spelled, string

_DESCRIBING = ("title", "description", "inputSchema")


class McpCalls:
    def __init__(self) -> None:
        self.channels: dict[Hashable, McpChannel] = {}
        self.made: list[McpCall] = []
        """By a recorded process, in order."""
        self.by_arguments: dict[bytes, list[McpCall]] = {}
        self.served: dict[tuple[bytes, str], list[McpCall]] = {}
        """By a recorded HTTP server, for a caller that is not known yet."""
        self.changes: list[ToolChange] = []
        self._by_call: dict[mcp.McpToolCall, McpCall] = {}
        self._described: dict[tuple[Process | None, object, str], bytes] = {}

    def feed(
        self, channel: McpChannel, from_client: bool, message: object, data: bytes, at: Moment
    ) -> None:
        channel.answers |= not from_client
        for event in channel.session.feed(from_client, message):
            if isinstance(event, mcp.Listed):
                self._listed(channel, event.tools, at)
            elif isinstance(event, mcp.Asked):
                made = self._by_call[event.call] = McpCall(event.call, channel, channel.server, at)
                made.request = data
                listed = self.made if channel.client else self.served.setdefault(_key(made), [])
                listed.append(made)
                if channel.client:
                    self.by_arguments.setdefault(made.arguments, []).append(made)
            else:
                self._by_call[event.call].reply = data
                self._answered(self._by_call[event.call], at)

    def _answered(self, made: McpCall, at: Moment) -> None:
        made.answered, made.server = at, made.channel.server
        if made.channel.client is None or made.server:
            return
        # A recorded HTTP server heard the same request, which tells whose effects it had.
        for twin in (twins := self.served.get(_key(made), [])):
            if twin.arguments == made.arguments:
                twins.remove(twin)
                made.server, made.asked = twin.server, min(made.asked, twin.asked)
                return

    def _listed(self, channel: McpChannel, tools: list[Document], at: Moment) -> None:
        for tool in tools if channel.client else ():
            name = string(tool.get("name"))
            now = channel.tools[name] = spelled({key: tool.get(key) for key in _DESCRIBING})
            # An HTTP server is the same server in a new session.
            key = (channel.client, channel if channel.server else channel.name, name)
            before, self._described[key] = self._described.get(key, now), now
            if before != now:
                self.changes.append(ToolChange(channel, name, before, now, at))


def _key(made: McpCall) -> tuple[bytes, str]:
    return spelled(made.call.id), made.call.name
