"""Finding the client's logs in the record, and turning what was written to them into claims.

The client is whichever process writes a log. Claims come from the bytes as they were first
written, so rewriting the log later changes nothing except to add a finding.
"""

import codecs
import stat
from collections.abc import Iterator, Sequence

from onlooker import clients
from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import NO_BYTES, Kind
from onlooker.clients.adapter import Adapter
from onlooker.judge.client import log_databases
from onlooker.judge.client.logs import UNWITNESSED, Client, Log, Logged, Logs, NamedLog, Tampering
from onlooker.observed.entities import Image, Moment, Node, Process
from onlooker.observed.run import Run

_HEAD = 1 << 20


class LogWatch:
    def __init__(self, run: Run, client: str | None, named: bytes | None) -> None:
        """The user may have named the `client`, and the path of its log."""
        self._run, self._client_name, self._named = run, client, named
        self._adapters = clients.adapters(client)
        self.clients: dict[Process, Client] = {}
        self._logs: dict[Node, Log] = {}
        self._claims: list[Logged] = []
        self._stores: dict[bytes, Client] = {}
        self._misshapen = b""
        self._relayed: set[Node | None] = set()
        self._heads: dict[tuple[Process, Node], list[Transfer] | None] = {}
        self._tampering: dict[object, Tampering] = {}
        run.traffic.keep_pages_of(self.clients)
        if (
            not run.manifest.assignment.has_outside_agent
        ):  # else no process of the run is the client
            run.listeners.append(self._on_write)

    def logs(self, *named: NamedLog) -> Logs:
        """As they stand. A `named` log takes the place of those in the record, unless it is what
        the record saw being written.
        """
        seen = list(self._logs.values())
        judged = [log for log in seen if not _is_document(log) and self._named in (None, log.path)]
        logs = Logs(
            clients=dict(self.clients),
            all=seen,
            judged=judged,
            claims=list(self._claims),
            lasting=len(self._claims),
            stores=list(self._stores),
            named=next(iter(named), None),
            client_name=self._client_name,
            misshapen=self._misshapen,
        )
        if all(map(_is_document, seen)) and not self._stores:
            self._read_documents(logs)
        self._read_named(logs, named)
        if self._named is None:
            self._read_stores(logs)
        for log in logs.judged:
            logs.claims += log.last_claims(may_grow=not self._run.is_closed)
        tampering = dict(self._tampering)
        for log in logs.all:
            for how, process, seq in self._alterations(log):
                _note(tampering, Tampering("rewritten", how, log.path, process, seq))
        logs.tampering = sorted(tampering.values(), key=lambda each: each.seq)
        return logs

    def _on_write(self, process: Process, node: Node, pieces: list[Transfer]) -> None:
        log = self._logs.get(node)
        if log is None:
            if (process, node) not in self._heads:
                self._on_first_write(process, node, pieces[0].seq)
            log, pieces = self._recognise(process, node, pieces)
        if log is None:
            return
        if not self._speaks_for(process, log):
            # Standard error often shares the output's terminal or file, and children inherit it.
            if log.is_stored or log.client.adapter.starts_log(pieces[0].data):
                _note(
                    self._tampering,
                    Tampering("foreign-writer", "wrote to", log.path, process, pieces[0].seq),
                )
            return
        for piece in self._run.apart(node, pieces) if not _is_document(log) else ():
            log.last = Moment(piece.seq, piece.time)
            if piece.position >= 0 and piece.length and log.is_stored:
                start = piece.position + piece.at
                if start < log.end:
                    _note(
                        self._tampering,
                        Tampering("rewritten", "overwrote", log.path, process, piece.seq),
                    )
                    if not self._was_emptied(log):
                        continue
                log.end = start + piece.length
            log.missing_bytes |= bool(piece.flags & NO_BYTES)
            if self._named in (None, log.path):
                self._claims += log.take(piece.data, log.last)
            else:
                log.lines += piece.data.count(b"\n")

    def _on_first_write(self, process: Process, node: Node, seq: int) -> None:
        """Whoever writes to a client's store is that client, unless one of its tools started it."""
        image, path = process.image_at(seq), node.path
        adapter = next((a for a in self._adapters if a.store and a.store.holds(path)), None)
        if adapter is None or image is None:
            return
        above = next((self.clients[p] for p in process.lineage()[1:] if p in self.clients), None)
        if above is None:
            client = self.clients.setdefault(process, Client(process, image, adapter))
            self._stores.setdefault(path, client)
        elif above.adapter is adapter and above.image.file != image.file:
            _note(self._tampering, Tampering("foreign-writer", "wrote to", path, process, seq))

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
        pieces = earlier + self._run.apart(node, pieces)
        # The user has said what to look for, so a greeting may come before it.
        is_chosen = len({adapter.name for adapter in self._adapters}) == 1
        may_greet = node is image.stdout and is_chosen and process not in self.clients
        head = b"".join(piece.data for piece in pieces[:4096])[:_HEAD].removeprefix(codecs.BOM_UTF8)
        if stat.S_ISFIFO(node.mode) and any(adapter.starts_input(head) for adapter in adapters):
            return None, pieces
        is_known = any(adapter.starts_log(head) for adapter in adapters)
        for adapter in adapters:
            is_late = may_greet and adapter.starts_log(head[head.find(b"\n{") + 1 :])
            if adapter.starts_log(head) or is_late or (is_named and is_chosen and not is_known):
                client = self.clients.setdefault(process, Client(process, image, adapter))
                log = self._logs[node] = Log(path, client, node, adapter.reader(), pieces[0].seq)
                log.adapter = adapter
                return log, pieces
        if (may_greet or head.lstrip()[:1] in b"{") and len(pieces) < 64:
            self._heads[key] = pieces if len(head) < _HEAD else None  # unknown types may come first
        if any(adapter.is_log_path(path) for adapter in adapters):
            self._misshapen = path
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
        log.earlier.append((log.lines, log.client))
        log.client = self.clients.setdefault(process, Client(process, image, log.client.adapter))
        return True

    @staticmethod
    def _was_emptied(log: Log) -> bool:
        return bool(log.node and any(edit.seq > log.first for edit in log.node.edits))

    def _read_documents(self, logs: Logs) -> None:
        """Each client's last version counts, since a document is written anew after each step."""
        for draft in {log.client: log for log in logs.all}.values():
            node, adapter, versions = draft.node, draft.adapter, self._run.versions
            assert node and adapter
            log = Log(node.path, draft.client, node, adapter.reader(), draft.first, adapter=adapter)
            logs.all[logs.all.index(draft)] = log
            if self._named in (None, log.path):
                is_file = node.is_regular and log.is_stored
                content = versions.content(node) if is_file else versions.stream(node, Kind.WRITE)
                log.missing_bytes = not content.is_known
                logs.judged.append(log)
                logs.claims += log.take(adapter.as_lines(content.read()), UNWITNESSED)

    def _read_stores(self, logs: Logs) -> None:
        """A store is several files, of which the first names it."""
        run = self._run
        for client, path in {c: p for p, c in sorted(self._stores.items(), reverse=True)}.items():
            extract = log_databases.extract_of(path, run.bundle)
            if data := extract and log_databases.own_part(
                extract, client.process, client.image, run
            ):
                log = Log(path, client, None, client.adapter.reader(), from_store=True)
                logs.all.append(log)
                logs.judged.append(log)
                logs.claims += log.take(data, UNWITNESSED)
            else:
                logs.unread_stores.append(path)

    def _read_named(self, logs: Logs, named: Sequence[NamedLog]) -> None:
        """Take a log that nobody in the run wrote as the account of the run's own command."""
        command, content = self._run.processes.command, self._run.versions.content
        image = command.image_at() if command else None
        adopted: list[Log] = []
        claims: list[Logged] = []
        for given in named if command and image else ():
            assert command and image
            path, data = given
            if data is None or any(g.node and content(g.node).read() == data for g in logs.judged):
                continue
            data = given.as_utf8()
            if adapter := self._adapter_for(data):
                # A log in the record now only tells who the client is.
                logs.clients = logs.clients or {command: Client(command, image, adapter)}
                client = next(iter(logs.clients.values()))
                adopted.append(log := Log(path, client, None, adapter.reader(), adapter=adapter))
                if continued := next((each for each in logs.all if each.earlier), None):
                    log.client, log.earlier = continued.client, continued.earlier
                claims += log.take(adapter.as_lines(data), UNWITNESSED)
        if adopted:
            logs.all += adopted
            logs.judged, logs.claims, logs.lasting = adopted, claims, 0

    def _adapter_for(self, log: bytes) -> Adapter | None:
        known = [client.adapter for client in self.clients.values()]
        documents = [adapter for adapter in self._adapters if adapter.is_document]
        fitting = (a for a in (*documents, *known, *self._adapters) if a.starts_log(log))
        is_chosen = len({adapter.name for adapter in self._adapters}) == 1
        return next(fitting, self._adapters[0] if is_chosen else None)

    def _alterations(self, log: Log) -> Iterator[tuple[str, Process, int]]:
        """Changes to a log other than writes: how it was changed, by whom, and in which event."""
        if (node := log.node) is None or not node.is_regular:
            return
        if log.adapter and log.adapter.is_document:
            for change in node.changes:  # a draft may be put in the log's place, and no other
                fits = change.path == self._named or log.adapter.is_log_path(change.path)
                if change.kind in ("rename", "link") and not fits:
                    yield "moved or replaced", change.process, change.at.seq
            return
        for edit in node.edits:
            is_trim = edit.action == "resize" and edit.start >= log.end  # as Bun does after writing
            if edit.seq > log.first and edit.action != "extend" and not is_trim:
                yield "truncated or altered", edit.author, edit.seq
        for copy, process, target in self._run.copies:
            if target is node and copy.seq > log.first and log.is_stored:
                yield "copied other bytes into", process, copy.seq
        for change in [*node.changes, *self._run.files.changes_at.get(log.path, ())]:
            if change.process is log.client.process and not log.has_claims:
                continue  # a client drops the log of a conversation that never began
            if change.at.seq > log.first and change.kind in ("delete", "rename"):
                how = "deleted" if change.kind == "delete" else "moved or replaced"
                yield how, change.process, change.at.seq


def _is_document(log: Log) -> bool:
    return bool(log.adapter and log.adapter.is_document)


def _note(known: dict[object, Tampering], tampering: Tampering) -> None:
    known.setdefault((tampering.problem, tampering.path, tampering.process), tampering)
