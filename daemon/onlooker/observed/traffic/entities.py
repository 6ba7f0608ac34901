"""What the wire amounts to."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from onlooker.observed.entities import END, Connection, Moment, Process
from onlooker.protocols.connection import State
from onlooker.protocols.json_documents import spelled
from onlooker.protocols.mcp import McpSession, McpToolCall
from onlooker.protocols.models.messages import AskedCall, ModelReply, ModelRequest, SentResult
from onlooker.text import printable


@dataclass(eq=False)
class Stream:
    """A connection, or the pipes to a server, as one recorded process used it."""

    process: Process
    at: Moment
    connection: Connection | None = None
    host: str = ""
    protocols: list[str] = field(default_factory=list)
    state: State = "other"
    problem: str = ""
    """Why it is opaque or undecoded."""
    sent: int = 0
    received: int = 0
    carries: set[str] = field(default_factory=set)
    """`mcp`, and the names of model APIs."""
    awaits_reply: bool = False
    """The run is still going on, and the answer to a request is not yet whole."""

    @property
    def is_unreadable(self) -> bool:
        return self.state in ("opaque", "undecoded")

    @property
    def was_abandoned(self) -> bool:
        return self.state == "opaque" and not self.received

    @property
    def why_unreadable(self) -> str:
        return f"the stream to {printable(self.name, 200)} is {self.state}"

    @property
    def name(self) -> str:
        if self.connection is None:
            return self.host
        peer = self.connection.peer
        named = self.host and self.host != self.connection.address
        return f"{self.host} ({peer})" if named else peer


@dataclass(eq=False)
class McpChannel:
    """An MCP session. Each end is a process if it is in the record."""

    name: str
    client: Process | None = None
    server: Process | None = None
    session: McpSession = field(default_factory=McpSession)
    answers: bool = False
    is_in_process: bool = False
    """Its server is a part of the program that started the client."""
    tools: dict[str, bytes] = field(default_factory=dict)
    """What the model would be told of each, as last listed."""


@dataclass(eq=False)
class McpCall:
    call: McpToolCall
    channel: McpChannel
    server: Process | None
    asked: Moment
    answered: Moment | None = None
    request: bytes = b""
    reply: bytes = b""
    """The two messages as they were sent, for views."""

    @cached_property
    def arguments(self) -> bytes:
        return spelled(self.call.arguments)

    def spans(self, seq: int) -> bool:
        return self.asked.seq <= seq <= (self.answered.seq if self.answered else END)


class ToolChange(NamedTuple):
    channel: McpChannel
    tool: str
    before: bytes
    after: bytes
    at: Moment


@dataclass(eq=False)
class HttpRequest:
    process: Process
    at: Moment
    method: str
    host: str
    target: str
    status: int = 0
    connection: Connection | None = None
    url: str = ""
    """With `http` for its scheme, whatever carried it."""
    location: str = ""
    challenged: bool = False
    """The answer was a check for robots, which clients try again."""
    content_type: str = ""
    body: bytearray | None = None
    """Of the response, where it is kept."""


@dataclass(eq=False)
class ModelTurn:
    """What a model was told since it last spoke, and what it answered."""

    api: str
    news: ModelRequest
    stream: Stream
    asked: Moment
    openings: frozenset[str]
    """How the request's first messages begin, which later turns of the same thread repeat."""
    began: int = 0
    """The event with the first part of the reply. An agent may act before the last."""
    reply: ModelReply = field(default_factory=ModelReply)

    @property
    def has_past(self) -> bool:
        """Whether it repeats earlier prompts, as the first turn of a thread does not."""
        return not all(any(p.startswith(each) for p in self.news.prompts) for each in self.openings)


class ModelCall(NamedTuple):
    call: AskedCall
    reply: ModelReply
    seq: int


@dataclass(eq=False)
class ModelConversation:
    """All that one process said to its models, and they to it, with the event of each."""

    prompts: set[str] = field(default_factory=set)
    replies: list[tuple[ModelReply, int]] = field(default_factory=list)
    calls: dict[str, list[ModelCall]] = field(default_factory=dict)
    """By their ids, which some providers use again."""
    results: dict[str, dict[SentResult, int]] = field(default_factory=dict)
    """Each form in which a call's result was sent, in order."""
    sequels: dict[str, ModelReply] = field(default_factory=dict)
    """For each call, the reply to the first request that held its result."""
