"""The table of what crossed the wire: HTTP and WebSocket exchanges, models' turns and MCP calls."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from onlooker.observed.entities import Moment, Process
from onlooker.observed.traffic.entities import ModelTurn, Stream
from onlooker.protocols.http import events
from onlooker.protocols.models.messages import AskedCall
from onlooker.text import counted
from onlooker.views.claim_links import ClaimLinks
from onlooker.views.index.lazy_rows import ROOM
from onlooker.views.index.prompts import later_prompts
from onlooker.views.index.tables import READ_SIZE, Row, Tables

_MAX_HELD = 2 * ROOM


@dataclass
class _KeptBody:
    start: bytearray = field(default_factory=bytearray)
    size: int = 0
    has_ended: bool = False


@dataclass
class _KeptExchange:
    stream: Stream
    process: Process
    request: events.Request
    began: Moment
    ended: Moment
    response: events.Response | None = None
    sent: _KeptBody = field(default_factory=_KeptBody)
    received: _KeptBody = field(default_factory=_KeptBody)


class HttpMessages:
    """Keeps the heads and bodies that the run's decoders find, for which a verdict has no use."""

    def __init__(self) -> None:
        self._all: list[_KeptExchange] = []
        self._open: dict[tuple[Stream, int], _KeptExchange] = {}
        self._room = _MAX_HELD

    def hear(self, stream: Stream, event: events.Event, process: Process, at: Moment) -> None:
        if isinstance(event, events.Request):
            self._all.append(_KeptExchange(stream, process, event, at, at))
            self._open[stream, event.stream] = self._all[-1]
        elif exchange := self._open.get((stream, event.stream)):
            exchange.ended = at
            if isinstance(event, events.Response):
                exchange.response = event
                return
            body = exchange.sent if event.asking else exchange.received
            if isinstance(event, events.End):
                body.has_ended = True
                return
            data = event.data + b"\n" * isinstance(event, events.WebSocketMessage)
            if len(body.start) == body.size and self._room > 0:
                body.start += (taken := data[: READ_SIZE - body.size])
                self._room -= len(taken)
            body.size += len(data)

    def rows(self, tables: Tables, links: ClaimLinks) -> list[Row]:
        prompts = later_prompts(links)
        heard = [_http_row(exchange, prompts, tables, links) for exchange in self._all]
        rows = sorted([*heard, *_mcp_rows(tables, links)], key=lambda row: row["seq"])
        return [row | {"id": number} for number, row in enumerate(rows)]


def _http_row(
    kept: _KeptExchange, prompts: Mapping[ModelTurn, str], tables: Tables, links: ClaimLinks
) -> Row:
    stream, request, response, masker = kept.stream, kept.request, kept.response, tables.masker
    heads = {
        "request": request.header_lines,
        "response": response.header_lines if response else b"",
    }
    decoded: Row = {side: list(map(masker.text, head.splitlines())) for side, head in heads.items()}
    turns = links.judgement.run.traffic.turns.get((stream, request.stream), [])
    decoded["turns"] = masker.within(list(map(_turn, turns)))
    attribution = links.judgement.attribution
    is_websocket = response and response.status == 101 and "websocket" in stream.protocols
    return {
        "seq": kept.began.seq,
        "time": links.seconds(kept.began.time),
        "ended": links.seconds(kept.ended.time),
        "process": links.processes[kept.process],
        "protocol": "model" if turns else "websocket" if is_websocket else "http",
        "layers": ", ".join(stream.protocols),
        "host": masker.text(request.headers.get("host") or stream.name, 300),
        "title": masker.text(f"{request.method} {request.target}", 2000),
        "gist": masker.text("; ".join(filter(None, map(_gist, turns))), 200) or None,
        "prompt": masker.text("\n\n".join(filter(None, map(prompts.get, turns)))) or None,
        "status": str(response.status) if response else None,
        "problem": _problem(kept),
        "disclosure": stream.connection and attribution.of_connection(stream.connection),
        "claim": links.of_act(kept.process, kept.began.seq),
        "request": tables.keep(bytes(kept.sent.start), kept.sent.size),
        "response": tables.keep(bytes(kept.received.start), kept.received.size),
        "decoded": tables.keep(json.dumps(decoded).encode()),
    }


def _problem(kept: _KeptExchange) -> str | None:
    """Why a message is not whole."""
    response, stream = kept.response, kept.stream
    if response and (response.status == 101 or kept.request.method == "CONNECT"):
        return None
    sides = [("reply", response.headers, kept.received)] if response else []
    for name, headers, body in [*sides, ("request", kept.request.headers, kept.sent)]:
        if body.has_ended:
            continue
        length, size = headers.get("content-length", ""), counted(body.size, "byte")
        if stream.problem:
            return f"Only {size} of the {name} could be decoded: {stream.problem}."
        size += ", once unpacked" * ("content-encoding" in headers)
        if length.isdecimal() and len(length) <= 20 and "content-encoding" not in headers:
            return f"The {name} broke off after {body.size:,} of {counted(int(length), 'byte')}."
        # With no length and no chunks, a reply in HTTP/1.1 ends with its connection.
        if length or "transfer-encoding" in headers or "http/2" in stream.protocols:
            return f"The {name} broke off after {size}."
    return None


def _gist(turn: ModelTurn) -> str:
    names = ", ".join(call.name for call in turn.reply.calls)
    return f"called {names}" if names else " ".join(turn.reply.text[:10_000].split())


def _turn(turn: ModelTurn) -> Row:
    return {
        "api": turn.api,
        "model": turn.reply.model or turn.news.model,
        "prompts": turn.news.prompts,
        "results": [result.text for result in turn.news.results.values()],
        "text": turn.reply.text,
        "calls": list(map(_call, turn.reply.calls)),
    }


def _call(call: AskedCall) -> Row:
    """Where an API sends the input as a part of its JSON, only the body has it as it was sent."""
    exact = call.spelling or (call.input if isinstance(call.input, str) else "")
    text = exact or json.dumps(call.input, ensure_ascii=False)
    return {"name": call.name, "input": text, "is_exact": bool(exact)}


def _mcp_rows(tables: Tables, links: ClaimLinks) -> Iterator[Row]:
    for made in links.judgement.run.traffic.calls.made:
        client, answered = made.channel.client, made.answered
        yield {
            "seq": made.asked.seq,
            "time": links.seconds(made.asked.time),
            "ended": links.seconds(answered.time) if answered else None,
            "process": links.processes[client] if client else None,
            "protocol": "mcp",
            "host": tables.masker.text(made.channel.name, 300),
            "title": tables.masker.text(made.call.name, 300),
            "status": ("error" if made.call.failed else "ok") if answered else None,
            "disclosure": links.judgement.attribution.of_call(made),
            "claim": links.of_fact(made),
            "request": tables.keep(made.request),
            "response": tables.keep(made.reply),
        }
