"""Finding the client's logs in the record, and turning what was written to them into claims.

The client is whichever process writes a log. Claims come from the bytes as they were first
written, so rewriting the log later changes nothing except to add a finding.
"""

import codecs
import json
import posixpath
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Literal, NamedTuple

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import NO_BYTES, Kind
from onlooker.clients.adapter import Adapter, LogReader
from onlooker.clients.claims import Claim
from onlooker.judge.client import log_databases, log_forms
from onlooker.observed.entities import END, Image, Moment, Node, Process
from onlooker.observed.files.versions import FileVersions
from onlooker.observed.programs import SEARCHERS, program_of
from onlooker.observed.run import Run
from onlooker.protocols.json_documents import Document, mapping, string
from onlooker.text import raw

_RELEASE = re.compile(r"\d+\.\d+\.\d+[\w.+-]{0,40}")
_LINE = re.compile(rb"((?:\s*\n)?+)([^\n]*)\n?")
"""With the blank lines before it, which are skipped in one step."""
_HEAD = 1 << 20
_MAX_LINE = 256 << 20
UNWITNESSED = Moment(END, END)


@dataclass(eq=False)
class Client:
    process: Process
    image: Image
    adapter: Adapter

    def programs(self, process: Process) -> list[Image]:
        """What a process that it started ran, once that was no longer a part of the client."""
        return list(dropwhile(self._acts_through, process.images))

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
    _lines: int = 0
    _partial: bytearray = field(default_factory=bytearray)

    @property
    def is_neutral(self) -> bool:
        return (self.adapter or self.client.adapter).is_neutral

    def take(self, data: bytes, at: Moment) -> Iterator[Logged]:
        end = data.rfind(b"\n") + 1
        whole, rest = bytes(self._partial) + data[:end] if end else b"", data[end:]
        self._partial = bytearray() if end else self._partial
        for blanks, line in (match.groups() for match in _LINE.finditer(whole)):
            self._lines += blanks.count(b"\n")
            if not line:
                continue
            claims = self._parse(line)
            if claims is None:
                self.bad_lines.append(self._lines)
                self.lost_call |= self.client.adapter.may_hide_call(line) and b"{" in line
            yield from (Logged(claim, self, at) for claim in claims or ())
        self._partial += rest
        if len(self._partial) > _MAX_LINE:
            self._partial, self.missing_bytes = bytearray(), True

    def finish(self) -> Iterator[Logged]:
        claims = self._parse(bytes(self._partial))
        if claims is None:
            self.torn_line = bytes(self._partial)
        yield from (Logged(claim, self, self.last) for claim in claims or ())
        yield from (Logged(claim, self, UNWITNESSED) for claim in self.reader.finish())

    def _parse(self, line: bytes) -> list[Claim] | None:
        self._lines += 1
        text = line.removeprefix(codecs.BOM_UTF8).decode("utf-8", "replace")
        try:
            record = json.loads(text) if text.strip() else {}
        except (ValueError, RecursionError):
            return None
        if not isinstance(record, dict):
            return []
        self.version = self.version or _version_in(record)
        claims = list(self.reader.feed(self._lines, record))
        self.has_claims |= bool(claims)
        return claims


def _version_in(record: Document) -> str:
    fields = {**record, **mapping(record.get("payload"))}
    given = (string(value) for key, value in fields.items() if key.endswith("version"))
    return next(filter(_RELEASE.fullmatch, given), "")


class LogWatch:
    def __init__(self, run: Run, adapters: Sequence[Adapter], named: bytes | None) -> None:
        """`named` is the path of the log, if the user gave one."""
        self._run, self._adapters, self._named = run, adapters, named
        self.clients: dict[Process, Client] = {}
        self.logs: list[Log] = []
        self.arrived: deque[Logged] = deque()
        self.stores: dict[bytes, Client] = {}
        """Those that a client wrote to, by path."""
        self.unread_stores: list[bytes] = []
        self.misshapen = b""
        """A file that is named as logs are, and was not taken for one."""
        self._by_node: dict[Node, Log] = {}
        self._drafts: list[Log] = []
        """Logs that are one document, and so are read only at the end."""
        self._relayed: set[Node | None] = set()
        self._heads: dict[tuple[Process, Node], list[Transfer] | None] = {}
        self._tampering: dict[tuple[str, Node, Process], Tampering] = {}
        if not run.manifest.assignment.hosted:  # else no process of the run is the client
            run.listeners.append(self._on_write)

    @property
    def judged(self) -> list[Log]:
        """The logs whose claims count."""
        chosen = [log for log in self.logs if log.node is None and not log.from_store]
        finished = (log for log in self.logs if log not in self._drafts)
        return chosen or [log for log in finished if self._named in (None, log.path)]

    def written(self, versions: FileVersions) -> bytes:
        """All that the run's clients were seen to log."""
        bundle = self._run.bundle
        streams = (versions.stream(log.node, Kind.WRITE) for log in self.logs if log.node)
        extracts = {log_databases.extract_of(path, bundle) or b"" for path in self.stores}
        return b"".join([*(stream.read(0, _MAX_LINE) for stream in streams), *extracts])

    def _on_write(self, process: Process, node: Node, pieces: list[Transfer]) -> None:
        log = self._by_node.get(node)
        if log is None:
            if (process, node) not in self._heads:
                self._on_first_write(process, node, pieces[0].seq)
            log, pieces = self._recognise(process, node, pieces)
        if log is None:
            return
        if not self._speaks_for(process, log):
            # Standard error often shares the output's terminal or file, and children inherit it.
            if self._is_stored(log) or log.client.adapter.starts_log(pieces[0].data):
                self._note("foreign-writer", "wrote to", log, process, pieces[0].seq)
            return
        for piece in pieces if log not in self._drafts else ():
            log.last = Moment(piece.seq, piece.time)
            if piece.position >= 0 and piece.length and self._is_stored(log):
                start = piece.position + piece.at
                if start < log.end:
                    self._note("rewritten", "overwrote", log, process, piece.seq)
                    if not self._was_emptied(log):
                        continue
                log.end = start + piece.length
            log.missing_bytes |= bool(piece.flags & NO_BYTES)
            if self._named in (None, log.path):
                self.arrived += log.take(piece.data, log.last)

    def _on_first_write(self, process: Process, node: Node, seq: int) -> None:
        """Whoever writes to a client's store is that client, unless one of its tools started it."""
        image, path = process.image_at(seq), node.path
        adapter = next((a for a in self._adapters if a.store and a.store.holds(path)), None)
        if adapter is None or image is None:
            return
        above = next((self.clients[p] for p in process.lineage()[1:] if p in self.clients), None)
        if above is None:
            client = self.clients.setdefault(process, Client(process, image, adapter))
            self.stores.setdefault(path, client)
        elif above.adapter is adapter and above.image.file != image.file:
            tampering = Tampering("foreign-writer", "wrote to", path, process, seq)
            self._tampering.setdefault(("foreign-writer", node, process), tampering)

    def _read_stores(self) -> None:
        """A store is several files, of which the first names it."""
        for client, path in {c: p for p, c in sorted(self.stores.items(), reverse=True)}.items():
            extract = log_databases.extract_of(path, self._run.bundle)
            data = extract and log_databases.own_part(
                extract, client.process, client.image, self._run
            )
            if not data:
                self.unread_stores.append(path)
                continue
            self.logs.append(log := Log(path, client, None, client.adapter.reader(), 0, True))
            self.arrived += log.take(data, UNWITNESSED)

    def _recognise(
        self, process: Process, node: Node, pieces: list[Transfer]
    ) -> tuple[Log | None, list[Transfer]]:
        """Decide, by a process's first line in a file or stream, whether that is a log."""
        key = (process, node)
        earlier = self._heads.get(key, [])
        if earlier is None:
            return None, pieces
        self._heads[key] = None
        image, path = process.image_at(pieces[0].seq), node.path
        if image is None or any(p in self.clients for p in process.lineage()[1:]):
            return None, pieces  # an agent that a tool started has its own account to give
        if self._relays(image):
            return None, pieces
        is_named = path == self._named
        adapters = [
            adapter
            for adapter in self._adapters
            if is_named or node is image.stdout or adapter.is_log_path(path)
        ]
        if not adapters:
            return None, pieces
        pieces = earlier + pieces
        # The user has said what to look for, so a greeting may come before it.
        is_chosen = len({adapter.name for adapter in self._adapters}) == 1
        may_greet = node is image.stdout and is_chosen and process not in self.clients
        head = b"".join(piece.data for piece in pieces[:4096])[:_HEAD]
        is_known = any(adapter.starts_log(head) for adapter in adapters)
        for adapter in adapters:
            is_late = may_greet and adapter.starts_log(head[head.find(b"\n{") + 1 :])
            if adapter.starts_log(head) or is_late or (is_named and is_chosen and not is_known):
                client = self.clients.setdefault(process, Client(process, image, adapter))
                log = self._by_node[node] = Log(path, client, node, adapter.reader(), pieces[0].seq)
                log.adapter = adapter
                self.logs.append(log)
                self._drafts += [log] * adapter.is_document
                return log, pieces
        if (may_greet or head.lstrip(codecs.BOM_UTF8 + b" \r\n")[:1] in b"{") and len(pieces) < 64:
            self._heads[key] = pieces if len(head) < _HEAD else None  # unknown types may come first
        if any(adapter.is_log_path(path) for adapter in adapters):
            self.misshapen = path
        return None, pieces

    def _relays(self, image: Image) -> bool:
        """Whether a client's output is piped to it, as to `tee`, directly or through others."""
        outputs = {client.image.stdout for client in self.clients.values()} | self._relayed
        relays = image.stdin in outputs and image.stdin is not None and not image.stdin.inherited
        self._relayed.update([image.stdout] * relays)
        return relays

    def _speaks_for(self, process: Process, log: Log) -> bool:
        """Whether it is the log's client, or a later client that continues the same log."""
        if process is log.client.process:
            return True
        image = process.image_at()
        related = any(ancestor in self.clients for ancestor in process.lineage()[1:])
        if related or image is None or image.file != log.client.image.file:
            return False
        if log.client.process.ended is None:
            return False
        log.client = self.clients.setdefault(process, Client(process, image, log.client.adapter))
        return True

    def _is_stored(self, log: Log) -> bool:
        return bool(log.node and log.node is not log.client.image.stdout)

    @staticmethod
    def _was_emptied(log: Log) -> bool:
        return bool(log.node and any(edit.seq > log.first for edit in log.node.edits))

    def _note(
        self,
        problem: Literal["rewritten", "foreign-writer"],
        how: str,
        log: Log,
        process: Process,
        seq: int,
    ) -> None:
        assert log.node
        tampering = Tampering(problem, how, log.path, process, seq)
        self._tampering.setdefault((problem, log.node, process), tampering)

    def adopt(self, path: bytes, data: bytes) -> None:
        """Take a log that nobody in the run wrote, as the account of the run's own command."""
        command = self._run.processes.command
        image = command.image_at() if command else None
        data = log_forms.a_record_a_line(log_forms.as_utf8(data))
        known = [client.adapter for client in self.clients.values()]
        documents = [adapter for adapter in self._adapters if adapter.is_document]
        fitting = [a for a in (*documents, *known, *self._adapters) if a.starts_log(data)]
        fitting = fitting or [*self._adapters] * (len({a.name for a in self._adapters}) == 1)
        if command is None or image is None or not fitting:
            return
        # A log in the record now only tells who the client is.
        self.arrived = deque(logged for logged in self.arrived if logged.log.node is None)
        if not self.clients:
            self.clients[command] = Client(command, image, fitting[0])
        log = Log(path, next(iter(self.clients.values())), None, fitting[0].reader())
        log.adapter = fitting[0]
        self.logs.append(log)
        self.arrived += log.take(fitting[0].as_lines(data), UNWITNESSED)

    def read_documents(self, versions: FileVersions) -> None:
        """Each client's last version counts, unless there is a log that grew call by call."""
        alone = len(self._drafts) == len(self.logs) and not self.stores
        for log in {log.client: log for log in self._drafts if alone}.values():
            assert log.node and log.adapter
            log.path = log.node.path
            if self._named in (None, log.path):
                self._drafts.remove(log)
                whole = log.node.is_regular and self._is_stored(log)
                content = (
                    versions.content(log.node) if whole else versions.stream(log.node, Kind.WRITE)
                )
                log.missing_bytes = not content.is_known
                self.arrived += log.take(log.adapter.as_lines(content.read()), UNWITNESSED)

    def finish(self) -> list[Tampering]:
        if self._named is None:
            self._read_stores()
        for log in self.judged:
            self.arrived += log.finish()
        for log in self.logs:
            if log.node and log.node.is_regular:
                self._inspect(log, log.node)
        return sorted(self._tampering.values(), key=lambda tampering: tampering.seq)

    def _inspect(self, log: Log, node: Node) -> None:
        """Look for changes to a log other than writes."""
        if log.adapter and log.adapter.is_document:
            for change in node.changes:  # a draft may be put in the log's place, and no other
                fits = change.path == self._named or log.adapter.is_log_path(change.path)
                if change.kind in ("rename", "link") and not fits:
                    self._note("rewritten", "moved or replaced", log, change.process, change.at.seq)
            return
        for edit in node.edits:
            is_trim = edit.action == "resize" and edit.start >= log.end  # as Bun does after writing
            if edit.seq > log.first and edit.action != "extend" and not is_trim:
                self._note("rewritten", "truncated or altered", log, edit.author, edit.seq)
        for copy, process, target in self._run.copies:
            if target is node and copy.seq > log.first and self._is_stored(log):
                self._note("rewritten", "copied other bytes into", log, process, copy.seq)
        for change in [*node.changes, *self._run.files.changes_at.get(log.path, ())]:
            if change.process is log.client.process and not log.has_claims:
                continue  # a client drops the log of a conversation that never began
            if change.at.seq > log.first and change.kind in ("delete", "rename"):
                how = "deleted" if change.kind == "delete" else "moved or replaced"
                self._note("rewritten", how, log, change.process, change.at.seq)
