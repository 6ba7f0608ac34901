"""The tables of what the log claims, and of what the run printed."""

from collections.abc import Iterator

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import Kind
from onlooker.clients.claims import Claim, CommandRun, Difference, Fetch, FileRead, McpClaim
from onlooker.judge.client.logs import Log
from onlooker.judge.conversation.tool_uses import tool_uses
from onlooker.judge.judgement import Judgement
from onlooker.observed.entities import END, Image, Node, Process
from onlooker.text import raw
from onlooker.views.claim_links import ClaimLinks
from onlooker.views.index.lazy_rows import MAX_CONTENT
from onlooker.views.index.tables import Row, Tables

_MAX_LOG = 256 << 20
_ONE_OUTPUT, _ALL_OUTPUT = 2 << 20, 16 << 20
_TICK = 0.005
_CUT = b"\n[The rest of this output is not in the index. It is in the events.]\n"
_HIDDEN = b"[This output is hidden, since its encoding may hold a secret.]\n"

Printed = list[tuple[float, bytes]]


def add(tables: Tables, links: ClaimLinks) -> None:
    judgement, text, call_of = links.judgement, tables.masker.text, tables.call_of
    terminal = _Output(tables, links)
    lines: dict[Log, list[bytes]] = {}
    sent = {
        (log, use.id): "\n".join(result.text for result in use.results)
        for log in judgement.matcher.logs.judged
        for use in tool_uses(log.client.turns)
    }
    for number, (case, outcome) in enumerate(links.claims):
        claim, log, at = case.logged
        if log not in lines:
            lines[log] = _lines(log, judgement)
        record = lines[log][claim.line - 1 : claim.line]
        process = outcome.process
        output = None
        if process and (call := judgement.attribution.roles[process].call):
            printed = terminal.printed_by(process, at.seq)
            output = b"".join(data for _, data in printed)
            if call.claim.id == claim.id:  # and not last words that cite that call's output
                terminal.add(printed, number)
        sides = _near_difference(outcome.difference, tables) if outcome.difference else {}
        result = _result(claim) or sent.get((log, claim.id.partition(" ")[0]), "")
        logged = links.seconds(at.time)
        is_timed = outcome.events and claim.kind != "other"  # last words cite earlier calls
        row: Row = {
            "id": number,
            "call_id": text(claim.id, 200),
            "kind": claim.kind,
            "tool": text(claim.tool, 200),
            "subject": text(claim.subject),
            "thread": text(claim.thread, 200),
            "log": text(log.path),
            "line": claim.line,
            "seq": None if at.seq == END else call_of(at.seq),
            "began": tables.time_of(min(outcome.events)) if is_timed else logged,
            "time": logged,
            "ending": text(claim.ending) if isinstance(claim, CommandRun) else None,
            "result": tables.keep(raw(result)) if result else None,
            "outcome": outcome.status,
            "problem": outcome.problem,
            "fact": text(outcome.fact),
            "process": links.processes[process] if process else None,
            "events": list(dict.fromkeys(map(call_of, outcome.events))),
            "record": tables.keep(record[0]) if record else None,
            "output": None if output is None else tables.keep(output),
        }
        tables.add("claims", [row | sides])
    if command := judgement.run.processes.command:
        terminal.add(terminal.printed_by(command, END), None)


def _result(claim: Claim) -> str:
    """What the log says that the call gave back."""
    if claim.exchange and claim.exchange.results:
        return "\n".join(claim.exchange.results)
    shown = claim.shown if isinstance(claim, CommandRun | FileRead | Fetch | McpClaim) else ()
    parts = ([each.text] if isinstance(each.text, str) else each.text for each in shown or ())
    texts = ("".join("…" if part is None else part for part in some) for some in parts)
    return "\n".join(dict.fromkeys(filter(None, texts)))


def _near_difference(difference: Difference, tables: Tables) -> dict[str, int]:
    """If they first differ past what a content holds, the finding's excerpt has to do."""
    if difference.claimed[:MAX_CONTENT] == difference.actual[:MAX_CONTENT]:
        return {}
    return {"claimed": tables.keep(difference.claimed), "actual": tables.keep(difference.actual)}


def _lines(log: Log, judgement: Judgement) -> list[bytes]:
    """As the client first wrote them."""
    named = judgement.matcher.logs.named
    if not log.node:
        return named.as_utf8().split(b"\n") if named and named.path == log.path else []
    writers = {log.client.process.pid, *(client.pid for client in _clients(judgement))}
    data = bytearray()
    for piece in _writes(log.node, judgement, log.first, END):
        data += piece.data if piece.pid in writers else b""
        if len(data) > _MAX_LOG:
            break
    return bytes(data).split(b"\n") if data else []


def _clients(judgement: Judgement) -> Iterator[Process]:
    return (p for p, role in judgement.attribution.roles.items() if role.disclosure == "client")


def _writes(node: Node, judgement: Judgement, since: int, until: int) -> Iterator[Transfer]:
    for event in judgement.run.versions.events(node, since, until):
        if isinstance(event, Transfer) and event.kind == Kind.WRITE:
            yield event


class _Output:
    def __init__(self, tables: Tables, links: ClaimLinks) -> None:
        self._tables, self._judgement, self._links = tables, links.judgement, links
        self._room = _ALL_OUTPUT

    def add(self, printed: Printed, claim: int | None) -> None:
        self._tables.add("output", ({"time": t, "claim": claim, "data": d} for t, d in printed))

    def printed_by(self, process: Process, until: int) -> Printed:
        """What went to its standard output and error."""
        image: Image | None = process.images[0] if process.images else None
        nodes = dict.fromkeys(filter(None, (image.stdout, image.stderr))) if image else {}
        return sorted(
            (
                piece
                for node in nodes
                if node.path != b"/dev/null"
                for piece in self._printed(node, process.born.seq, until)
            ),
            key=lambda piece: piece[0],
        )

    def _printed(self, node: Node, since: int, until: int) -> Printed:
        data, starts = bytearray(), list[tuple[float, int]]()
        ending, room = b"", min(_ONE_OUTPUT, max(self._room, 4096))
        for piece in _writes(node, self._judgement, since, until):
            time = self._links.seconds(piece.time) or 0
            if not starts or time - starts[-1][0] > _TICK:
                starts.append((time, len(data)))
            lacking = piece.length - len(piece.data)
            data += b"[%d bytes are not in the record]" % lacking if lacking else piece.data
            if len(data) > room:
                ending = _CUT
                break
        self._room -= len(data)
        if (shown := self._tables.masker.data(bytes(data))) is None:
            return [(starts[0][0], _HIDDEN)]
        ends = [*(start for _, start in starts[1:]), None][: len(starts)]
        shown = (shown[:-16] if ending else shown) + ending  # a secret may have been cut there
        return [(time, shown[start:end]) for (time, start), end in zip(starts, ends, strict=True)]
