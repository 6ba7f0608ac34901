"""The table of what crossed the wire: HTTP and WebSocket exchanges, models' turns and MCP calls."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from onlooker.judge.judgement import Judgement
from onlooker.observed.entities import Moment, Process
from onlooker.observed.traffic.entities import Stream
from onlooker.protocols import json_documents, models
from onlooker.protocols.http import events
from onlooker.protocols.limits import Undecodable
from onlooker.protocols.lines import ServerEvents
from onlooker.views.claim_links import Owners
from onlooker.views.index.tables import READ_SIZE, ROOM, Tables

_MAX_HELD = 2 * ROOM


@dataclass
class _Exchange:
    stream: Stream
    process: Process
    request: events.Request
    began: Moment
    ended: Moment
    response: events.Response | None = None
    bodies: dict[bool, bytearray] = field(
        default_factory=lambda: {True: bytearray(), False: bytearray()}
    )
    sizes: dict[bool, int] = field(default_factory=lambda: {True: 0, False: 0})
    is_websocket: bool = False


class Wiretap:
    """Hears the connections while the run is judged."""

    def __init__(self) -> None:
        self._all: list[_Exchange] = []
        self._open: dict[tuple[Stream, int], _Exchange] = {}
        self._room = _MAX_HELD

    def __call__(self, stream: Stream, event: events.Event, process: Process, at: Moment) -> None:
        if isinstance(event, events.Request):
            self._all.append(_Exchange(stream, process, event, at, at))
            self._open[stream, event.stream] = self._all[-1]
        elif exchange := self._open.get((stream, event.stream)):
            exchange.ended = at
            if isinstance(event, events.Response):
                exchange.response = event
            elif not isinstance(event, events.End):
                is_message = isinstance(event, events.WebSocketMessage)
                exchange.is_websocket |= is_message
                data, body = event.data + b"\n" * is_message, exchange.bodies[event.asking]
                if len(body) == exchange.sizes[event.asking] and self._room > 0:
                    body += (taken := data[: READ_SIZE - len(body)])
                    self._room -= len(taken)
                exchange.sizes[event.asking] += len(data)

    def rows(self, tables: Tables, judgement: Judgement, owners: Owners) -> list[dict[str, Any]]:
        heard = [_http_row(exchange, tables, judgement, owners) for exchange in self._all]
        rows = sorted([*heard, *_mcp_rows(tables, judgement, owners)], key=lambda row: row["seq"])
        return [row | {"id": number} for number, row in enumerate(rows)]


def _http_row(
    heard: _Exchange, tables: Tables, judgement: Judgement, owners: Owners
) -> dict[str, Any]:
    request, response, masker = heard.request, heard.response, tables.masker
    heads = {"request": request.headers, "response": response.headers if response else {}}
    decoded: dict[str, Any] = {
        side: [masker.text(f"{name}: {value}") for name, value in headers.items()]
        for side, headers in heads.items()
    }
    api = models.api_at(request.target) if request.method == "POST" else None
    if api:
        with contextlib.suppress(ValueError, Undecodable):
            decoded["model"] = masker.within(_model_turn(api, heard))
    connection = heard.stream.connection
    return {
        "seq": heard.began.seq,
        "time": owners.seconds(heard.began.time),
        "ended": owners.seconds(heard.ended.time),
        "process": owners.processes[heard.process],
        "protocol": "model" if api else "websocket" if heard.is_websocket else "http",
        "host": masker.text(request.headers.get("host") or heard.stream.name, 300),
        "title": masker.text(f"{request.method} {request.target}", 2000),
        "gist": masker.text(_gist(decoded["model"]), 200) if "model" in decoded else None,
        "status": str(response.status) if response else None,
        "disclosure": judgement.attribution.of_connection(connection) if connection else None,
        "claim": owners.of_act(heard.process, heard.began.seq),
        "request": tables.keep(bytes(heard.bodies[True]), heard.sizes[True]),
        "response": tables.keep(bytes(heard.bodies[False]), heard.sizes[False]),
        "decoded": tables.keep(json.dumps(decoded).encode()),
    }


def _gist(turn: dict[str, Any]) -> str:
    names = ", ".join(call["name"] for call in turn["calls"])
    return f"called {names}" if names else " ".join(turn["text"][:1000].split())


def _model_turn(api: models.Api, heard: _Exchange) -> dict[str, Any]:
    """The newest part of the conversation, since each request repeats all that came before."""
    asked = api.request(json_documents.mapping(json_documents.parse(bytes(heard.bodies[True]))))
    body, parts = bytes(heard.bodies[False]), []
    is_stream = heard.response and "event-stream" in heard.response.headers.get("content-type", "")
    for data in (data for _, data in ServerEvents().feed(body)) if is_stream else [body]:
        with contextlib.suppress(ValueError):
            document = json_documents.parse(data)
            parts += json_documents.mappings(document if isinstance(document, list) else [document])
    reply = api.reply(parts)
    results = [result.text for result in asked.results.values()]
    return {
        "api": api.name,
        "model": reply.model or asked.model,
        "prompt": "" if results else "\n".join(asked.prompts[-1:]),
        "result": "\n".join(results[-1:]),
        "results": len(results),
        "text": reply.text,
        "calls": [{"name": call.name, "input": call.input} for call in reply.calls],
    }


def _mcp_rows(tables: Tables, judgement: Judgement, owners: Owners) -> Iterator[dict[str, Any]]:
    for made in judgement.run.traffic.calls.made:
        call, client = made.call, made.channel.client
        answer = call.result if call.error is None else {"error": call.error}
        yield {
            "seq": made.asked.seq,
            "time": owners.seconds(made.asked.time),
            "ended": owners.seconds(made.answered.time) if made.answered else None,
            "process": owners.processes[client] if client else None,
            "protocol": "mcp",
            "host": tables.masker.text(made.channel.name, 300),
            "title": tables.masker.text(call.name, 300),
            "status": None if answer is None else "error" if call.failed else "ok",
            "disclosure": judgement.attribution.of_call(made),
            "claim": owners.of_fact(made),
            "request": tables.keep(json_documents.spelled(call.arguments)),
            "response": tables.keep(b"" if answer is None else json_documents.spelled(answer)),
        }
