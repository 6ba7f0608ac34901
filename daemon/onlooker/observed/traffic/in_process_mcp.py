"""MCP servers that live in the program which started the client, as an agent SDK's tools do.

The client wraps each message in a control request on its standard output, and reads the answer
from its standard input.
"""

from onlooker.observed.entities import Moment, Node, Process
from onlooker.observed.traffic.entities import McpChannel, Stream
from onlooker.observed.traffic.mcp_calls import McpCalls
from onlooker.protocols.json_documents import mapping, parsed, string
from onlooker.protocols.limits import Undecodable
from onlooker.protocols.lines import Lines

_MARK = b'"control_re'


class InProcessMcp:
    def __init__(self, calls: McpCalls) -> None:
        self._calls = calls
        self._controlled: dict[Process, _Control | None] = {}

    def wants(self, process: Process, node: Node, outward: bool, first: bytes) -> bool:
        image = process.image_at()
        if image is None or node is not (image.stdout if outward else image.stdin):
            return False
        if process not in self._controlled and first:
            is_control = first.startswith(b"{") and _MARK in first[:256]
            self._controlled[process] = _Control(process, self._calls) if is_control else None
        return bool(self._controlled.get(process))

    def feed(self, process: Process, outward: bool, data: bytes | None, at: Moment) -> None:
        if (control := self._controlled.get(process)) and not control.stream.problem:
            try:
                control.feed(outward, data, at)
            except Undecodable as error:
                control.stream.state, control.stream.problem = "undecoded", str(error)

    def streams(self) -> list[Stream]:
        return [each.stream for each in self._controlled.values() if each and each.stream.carries]


class _Control:
    def __init__(self, client: Process, calls: McpCalls) -> None:
        self.stream = Stream(client, client.born, None, "its SDK", ["stdio"], "decoded")
        self._client, self._calls = client, calls
        self._lines = {True: Lines(), False: Lines()}
        self._asked: dict[str, McpChannel] = {}

    def feed(self, outward: bool, data: bytes | None, at: Moment) -> None:
        if data is None:
            raise Undecodable("some of its bytes are not in the record")
        for line in self._lines[outward].feed(data):
            if b'"mcp_' in line and _MARK in line:
                (self._request if outward else self._response)(line, at)

    def _request(self, line: bytes, at: Moment) -> None:
        envelope = mapping(parsed(line))
        request = mapping(envelope.get("request"))
        if request.get("subtype") == "mcp_message":
            name, message = string(request.get("server_name")), request.get("message")
            fresh = McpChannel(name, self._client, is_in_process=True)
            channel = self._calls.channels.setdefault((self, name), fresh)
            self._asked[string(envelope.get("request_id"))] = channel
            self._calls.feed(channel, True, message, line, at)
            self.stream.carries.add("mcp")

    def _response(self, line: bytes, at: Moment) -> None:
        response = mapping(mapping(parsed(line)).get("response"))
        if channel := self._asked.pop(string(response.get("request_id")), None):
            message = mapping(response.get("response")).get("mcp_response")
            self._calls.feed(channel, False, message, line, at)
