"""A client, its logs, and the claims that their lines make."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Literal, NamedTuple

from onlooker.bundle.layout import Kind
from onlooker.clients.adapter import Adapter, LogReader
from onlooker.clients.claims import Claim
from onlooker.judge.client import log_databases
from onlooker.observed.entities import END, Image, Moment, Node, Process
from onlooker.observed.programs import SEARCHERS, program_of
from onlooker.observed.run import Run
from onlooker.observed.traffic.entities import ModelTurn
from onlooker.protocols.json_documents import Document, mapping, string
from onlooker.text import decoded, raw, with_line_feeds

_RELEASE = re.compile(r"\d+\.\d+\.\d+[\w.+-]{0,40}")
_LINE = re.compile(rb"((?:\s*\n)?+)([^\n]*)\n?")
"""With the blank lines before it, which are skipped in one step."""
MAX_LINE = 256 << 20
UNWITNESSED = Moment(END, END)


@dataclass(eq=False)
class Client:
    process: Process
    image: Image
    adapter: Adapter
    turns: Sequence[ModelTurn] = ()
    """Its conversation, if that takes the place of a log."""

    def programs(self, process: Process) -> list[Image]:
        """What a process that it started ran, once that was no longer a part of the client."""
        return list(dropwhile(self._acts_through, process.images))

    def did(self, process: Process, seq: int) -> bool:
        """Whether the client itself acted: its process, or a fork that has run only helpers."""
        for ancestor in process.lineage():
            if ancestor is self.process:
                return seq >= self.image.at.seq
            if (programs := self.programs(ancestor)) and programs[0].at.seq <= seq:
                return False
            seq = ancestor.born.seq
        return False

    def _acts_through(self, image: Image) -> bool:
        """Its sandbox, or its own program, unless that stands in for another."""
        name, brand = posixpath.basename(image.path), raw(self.adapter.brand)
        if name == b"bwrap" or self.adapter.acts_through(image):
            return True
        is_copy = image.file == self.image.file and not program_of(self.image).interpreter
        if not (brand and image.argv and (is_copy or name.startswith(brand))):
            return False
        is_other = posixpath.basename(image.argv[0]) in SEARCHERS
        return not is_other and b"BUN_BE_BUN=1" not in image.environment

    @property
    def is_on_terminal(self) -> bool:
        """Whether a user may be answering its questions."""
        return bool(self.image.stdin and self.image.stdin.path.startswith(b"/dev/pts/"))


class Tampering(NamedTuple):
    problem: Literal["rewritten", "foreign-writer"]
    how: str
    path: bytes
    process: Process
    seq: int


class Logged(NamedTuple):
    claim: Claim
    log: "Log"
    at: Moment
    """When the log got the claim's last record."""

    @property
    def client(self) -> Client:
        """The one that made the claim, though another may have continued its log since."""
        earlier = (client for last, client in self.log.earlier if self.claim.line <= last)
        return next(earlier, self.log.client)


@dataclass(eq=False)
class Log:
    path: bytes
    client: Client
    node: Node | None
    """None for a log that nobody in the run wrote."""
    reader: LogReader
    first: int = 0
    from_store: bool = False
    adapter: Adapter | None = None
    """That of its format, if that is not its client's own."""
    has_claims: bool = False
    last: Moment = UNWITNESSED
    end: int = 0
    """The file position after its newest byte."""
    missing_bytes: bool = False
    bad_lines: list[int] = field(default_factory=list)
    lost_call: bool = False
    """Whether one of those may have been a call."""
    torn_line: bytes = b""
    version: str = ""
    lines: int = 0
    """How many whole ones it has."""
    earlier: list[tuple[int, Client]] = field(default_factory=list)
    """The clients that wrote it before the present one, each after its last line."""
    _partial: bytearray = field(default_factory=bytearray)

    @property
    def is_stored(self) -> bool:
        """Whether it is a file of its own, and not the client's output."""
        return bool(self.node and self.node is not self.client.image.stdout)

    @property
    def is_witnessed(self) -> bool:
        """Whether its writing is itself in the record."""
        return bool(self.node or self.from_store or self.client.turns)

    @property
    def source(self) -> str:
        return "conversation" if self.client.turns else "log"

    @property
    def is_neutral(self) -> bool:
        return bool(self.client.turns) or (self.adapter or self.client.adapter).is_neutral

    def take(self, data: bytes, at: Moment) -> Iterator[Logged]:
        end = data.rfind(b"\n") + 1
        whole, rest = bytes(self._partial) + data[:end] if end else b"", data[end:]
        self._partial = bytearray() if end else self._partial
        for blanks, line in (match.groups() for match in _LINE.finditer(whole)):
            self.lines += blanks.count(b"\n")
            if not line:
                continue
            self.lines += 1
            claims = self._parse(line, self.lines, self.reader)
            if claims is None:
                self.bad_lines.append(self.lines)
                self.lost_call |= self.client.adapter.may_hide_call(line) and b"{" in line
            yield from (Logged(claim, self, at) for claim in claims or ())
        self._partial += rest
        if len(self._partial) > MAX_LINE:
            self._partial, self.missing_bytes = bytearray(), True

    def last_claims(self, may_grow: bool) -> Iterator[Logged]:
        """What it would add if it ended here, such as the calls that have no result yet."""
        reader = deepcopy(self.reader) if may_grow else self.reader
        claims = self._parse(bytes(self._partial), self.lines + 1, reader)
        self.torn_line = bytes(self._partial) if claims is None else b""
        yield from (Logged(claim, self, self.last) for claim in claims or ())
        yield from (Logged(claim, self, UNWITNESSED) for claim in reader.finish())

    def _parse(self, line: bytes, number: int, reader: LogReader) -> list[Claim] | None:
        text = line.decode("utf-8-sig", "replace")
        try:
            record = json.loads(text) if text.strip() else {}
        except (ValueError, RecursionError):
            return None
        if not isinstance(record, dict):
            return []
        self.version = self.version or _version_in(record)
        claims = list(reader.feed(number, record))
        self.has_claims |= bool(claims)
        return claims


def _version_in(record: Document) -> str:
    fields = {**record, **mapping(record.get("payload"))}
    given = (string(value) for key, value in fields.items() if key.endswith("version"))
    return next(filter(_RELEASE.fullmatch, given), "")


class NamedLog(NamedTuple):
    path: bytes
    data: bytes | None
    """What the file holds, if it could be read."""

    def as_utf8(self) -> bytes:
        return with_line_feeds(decoded(self.data or b"", "replace")).encode()


@dataclass
class Logs:
    """What a run's clients claim, as of one moment."""

    clients: dict[Process, Client]
    all: list[Log]
    judged: list[Log]
    """Those whose claims count."""
    claims: list[Logged]
    lasting: int
    """How many of the claims stay as they are while the logs grow."""
    stores: list[bytes]
    """The databases that a client wrote to."""
    named: NamedLog | None
    """The log that the user named."""
    client_name: str | None
    """The client that the user named."""
    misshapen: bytes
    """A file that is named as logs are, and was not taken for one."""
    unread_stores: list[bytes] = field(default_factory=list)
    tampering: list[Tampering] = field(default_factory=list)


def written(logs: Sequence[Log], stores: Sequence[bytes], run: Run) -> bytes:
    """All that the run's clients were seen to log."""
    streams = (run.versions.stream(log.node, Kind.WRITE) for log in logs if log.node)
    extracts = {log_databases.extract_of(path, run.bundle) or b"" for path in stores}
    return b"".join([*(stream.read(0, MAX_LINE) for stream in streams), *extracts])
