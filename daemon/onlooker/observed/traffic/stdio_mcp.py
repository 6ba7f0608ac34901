"""MCP over pipes and socket pairs, heard at the client's end: what it wrote and what it read."""

from dataclasses import dataclass, field

from onlooker.bundle.layout import FILE_ID
from onlooker.observed.entities import Image, Moment, Node, Process
from onlooker.observed.traffic.entities import McpChannel, Stream
from onlooker.observed.traffic.mcp_calls import McpCalls
from onlooker.protocols import json_documents, mcp
from onlooker.protocols.limits import Undecodable
from onlooker.protocols.lines import Lines
from onlooker.text import command_line


@dataclass(eq=False)
class _Pipes:
    requests: Node
    stream: Stream
    channel: McpChannel
    replies: Node | None = None
    """The server's end."""
    lines: dict[bool, Lines] = field(default_factory=lambda: {True: Lines(), False: Lines()})


class StdioMcp:
    def __init__(self, calls: McpCalls) -> None:
        self._calls = calls
        self._ends: dict[tuple[Process, Node, bool], _Pipes | None] = {}
        self._of_client: dict[Process, list[_Pipes]] = {}

    def wants(self, process: Process, node: Node, outward: bool, first: bytes) -> bool:
        """Whether these may be a client's requests, or the replies to them."""
        key = (process, node, outward)
        if self._ends.get(key):
            return True
        if not outward:
            candidates = self._of_client.get(process, ())
            pipes = next(
                (p for p in candidates if _are_joined(self._linked(p).replies, node)), None
            )
            if pipes:
                self._ends[key] = pipes
            return bool(pipes)
        if key not in self._ends and first:
            image = process.image_at()
            self._ends[key] = None
            if first.lstrip()[:1] in b"{[" and not (image and node is image.stdout):
                stream = Stream(process, process.born, protocols=["stdio"], state="decoded")
                self._ends[key] = pipes = _Pipes(node, stream, McpChannel("stdio", process))
                self._of_client.setdefault(process, []).append(pipes)
        return bool(self._ends.get(key))

    def feed(
        self, process: Process, node: Node, outward: bool, data: bytes | None, at: Moment
    ) -> None:
        """`data` is None where bytes are missing."""
        pipes = self._ends.get((process, node, outward))
        if pipes is None or pipes.stream.problem:
            return
        stream, channel = pipes.stream, pipes.channel
        stream.at = stream.at if stream.sent else at
        try:
            if data is None:
                raise Undecodable("some of its bytes are not in the record")
            stream.sent += len(data) * outward
            stream.received += len(data) * (not outward)
            for line in filter(bytes.strip, pipes.lines[outward].feed(data)):
                message = _parsed(line)
                if mcp.is_rpc(message):
                    self._calls.feed(channel, outward, message, line, at)
                    self._calls.channels[pipes] = channel
                elif pipes not in self._calls.channels:
                    self._forget(process, pipes)  # some other JSON
                    return
        except Undecodable as error:
            stream.state, stream.problem = "undecoded", str(error)

    def _forget(self, process: Process, pipes: _Pipes) -> None:
        self._of_client[process].remove(pipes)
        self._ends |= {end: None for end, known in self._ends.items() if known is pipes}

    def streams(self) -> list[Stream]:
        everything = (pipes for listed in self._of_client.values() for pipes in listed)
        streams = [self._linked(p).stream for p in everything if p.channel.session.is_mcp]
        for stream in streams:
            stream.carries.add("mcp")
        return streams

    def _linked(self, pipes: _Pipes) -> _Pipes:
        """Find the server, whose exec may be recorded after the client's first write."""
        if pipes.channel.server is None and (
            found := _reader_of(pipes.requests, pipes.stream.process)
        ):
            pipes.channel.server, image = found
            pipes.replies = image.stdout
            pipes.channel.name = pipes.stream.host = command_line(image.argv)
        return pipes


def _parsed(line: bytes) -> object:
    try:
        return json_documents.parse(line)
    except ValueError:
        return None  # a server's banner, which clients skip too


def _reader_of(node: Node, client: Process) -> tuple[Process, Image] | None:
    pending = list(client.children)
    while pending:
        if not (process := pending.pop()).images:
            pending += process.children
        for image in process.images:
            if image.argv and _are_joined(image.stdin, node):
                return process, image
    return None


def _are_joined(one: Node | None, other: Node) -> bool:
    """The two ends of a pipe are one node, and those of a socket pair are two."""
    if one is None or one.id is None or other.id is None:
        return False
    inodes = FILE_ID.unpack(one.id)[2], FILE_ID.unpack(other.id)[2]
    return one is other or one.peer == inodes[1] or other.peer == inodes[0]
