"""Which processes and peers are the client's MCP servers, and when they were serving a call."""

from collections.abc import Container

from onlooker.observed.entities import Connection, Process
from onlooker.observed.traffic.decoder import Traffic
from onlooker.observed.traffic.entities import McpCall


class McpServers:
    def __init__(
        self, traffic: Traffic, never: Container[Process], clients: Container[Process]
    ) -> None:
        """A client and its launchers are `never` servers, or they could answer themselves."""
        self._traffic = traffic
        channels = [c for c in traffic.calls.channels.values() if c.session.is_mcp]
        self.started = {c.server for c in channels if c.server and c.client in clients}
        """By a client, over stdio."""
        self._all = {c.server for c in channels if c.server and c.server not in never}
        self._answering = {c.server for c in channels if c.answers}
        over_http = self._all & {c.server for c in channels if c.client is None}
        self._calls: dict[Process, list[McpCall]] = {s: [] for s in self.started | over_http}
        for made in traffic.calls.made:
            if made.server in self._calls and made.channel.client in clients:
                self._calls[made.server].append(made)
        self._peers = {
            (stream.connection.port, place)
            for stream in traffic.streams
            if stream.connection and "mcp" in stream.carries and stream.process in clients
            for place in (stream.host, stream.connection.address)
        }

    def server_of(self, process: Process) -> Process | None:
        return (
            next((p for p in process.lineage() if p in self._calls), None) if self._calls else None
        )

    def is_within_server(self, process: Process) -> bool:
        return any(ancestor in self._all for ancestor in process.lineage())

    def has_answered(self, process: Process) -> bool:
        return self.server_of(process) in self._answering

    def is_serving(self, process: Process, seq: int) -> bool:
        server = self.server_of(process)
        return bool(server and any(made.spans(seq) for made in self._calls[server]))

    def is_serving_in_process(self, seq: int) -> bool:
        """Whether the program that started a client was running one of its own tools for it."""
        return any(m.channel.is_in_process and m.spans(seq) for m in self._traffic.calls.made)

    def reaches_server(self, connection: Connection) -> bool:
        """Also true of its other connections there, as for authorisation."""
        places = (connection.address, self._traffic.host_of(connection))
        local = ("localhost",) if connection.is_loopback else ()
        return any((connection.port, place) in self._peers for place in (*places, *local) if place)
