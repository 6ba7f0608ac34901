"""How fast streams are decoded and searched for nonces, beside parsing their JSON alone."""

import base64
import json
import random
import time
import zlib
from collections.abc import Callable, Iterator
from statistics import median

from onlooker.observed.nonces import NonceFinder
from onlooker.protocols import json_documents, mcp, models
from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.http import events
from onlooker.protocols.http.exchanges import CarriedDocument, Exchanges
from onlooker.protocols.limits import Budget
from onlooker.protocols.lines import Lines
from onlooker.protocols.tls import Keyring

Turns = list[tuple[bool, bytes]]
_READ = 1 << 16
_TOTAL = 48 << 20
_NONCES = {name: random.Random(name).randbytes(16).hex() for name in ("task", "canary", "token")}


def _calls(size: int) -> Turns:
    chance, turns = random.Random(size), []
    for key in range(min(_TOTAL // size, 20_000)):
        text = base64.encodebytes(chance.randbytes(size * 3 // 4)).decode()
        asked = {"method": "tools/call", "params": {"name": "read", "arguments": {"n": key}}}
        answered = {"result": {"content": [{"type": "text", "text": text}]}}
        for side, part in (True, asked), (False, answered):
            turns.append((side, json.dumps({"jsonrpc": "2.0", "id": key, **part}).encode()))
    return turns


def _conversation() -> Turns:
    """A model is sent the whole conversation each time, and streams short events back."""
    chance, messages, turns = random.Random(0), [], []
    for key in range(150):
        result = {
            "type": "tool_result",
            "tool_use_id": str(key),
            "content": chance.randbytes(2000).hex(),
        }
        messages.append({"role": "user", "content": [result]})
        turns.append((True, json.dumps({"model": "m", "messages": messages}).encode()))
        event = {"type": "content_block_delta", "index": 0, "delta": {"text": "a few words"}}
        turns += [(False, json.dumps(event).encode())] * 100
    return turns


def _over_http(messages: Turns, coding: bytes) -> Turns:
    exchanges: list[tuple[bytes, list[bytes]]] = []
    for asking, body in messages:
        if asking:
            exchanges.append((body, []))
        else:
            exchanges[-1][1].append(b"data: %b\n\n" % body)
    turns = []
    for asked, parts in exchanges:
        body = zlib.compress(b"".join(parts), 1, 31) if coding == b"gzip" else b"".join(parts)
        head = b"content-type: text/event-stream\r\ncontent-encoding: " + coding
        sized = b"\r\ncontent-length: %d\r\n\r\n%b"
        turns.append((True, b"POST /v1/messages HTTP/1.1\r\nhost: h" + sized % (len(asked), asked)))
        turns.append((False, b"HTTP/1.1 200 OK\r\n" + head + sized % (len(body), body)))
    return turns


def _stdio(turns: Turns) -> int:
    finder, session, lines = NonceFinder(_NONCES), mcp.McpSession(), {True: Lines(), False: Lines()}
    count = 0
    for side, data in turns:
        finder.scan(side, data)
        for line in lines[side].feed(data):
            list(session.feed(side, json_documents.parse(line)))
            count += 1
    return count


def _http(turns: Turns) -> int:
    """Nonces are looked for twice, as the verifier does: in the stream, and in each body."""
    finder, link, exchanges = (
        NonceFinder(_NONCES),
        ConnectionDecoder(Budget(), Keyring()),
        Exchanges(),
    )
    session, api, count = mcp.McpSession(), models.api_at("/v1/messages"), 0
    assert api
    for side, data in turns:
        finder.scan(side, data)
        for event in link.feed(side, data):
            if isinstance(event, events.Body):
                finder.scan((side, "body"), event.data)
            for carried in (h for h in exchanges.feed(event) if isinstance(h, CarriedDocument)):
                count += 1
                if mcp.is_rpc(carried.document):
                    list(session.feed(side, carried.document))
                elif side:
                    api.request(carried.document)
    return count


def _row(
    title: str, messages: Turns, turns: Turns, decode: Callable[[Turns], int], rounds: int
) -> list[str]:
    reads = [
        (side, data[at : at + _READ]) for side, data in turns for at in range(0, len(data), _READ)
    ]
    size, ours, peer = sum(len(body) for _, body in messages), [], []
    for _ in range(rounds):
        began = time.perf_counter()
        if decode(reads) != len(messages):
            raise SystemExit(f"{title}: messages were missed")
        ours.append((middle := time.perf_counter()) - began)
        for _, body in messages:
            json.loads(body)
        peer.append(time.perf_counter() - middle)
    return [title, f"{size / median(ours) / 1e6:.0f} MB/s", f"{median(ours) / median(peer):.1f}x"]


def rows(rounds: int) -> Iterator[list[str]]:
    yield ["Stream", "Decoding and nonce search", "Time beside `json.loads` alone"]
    for name, size in ("4 KiB", 4 << 10), ("1 MiB", 1 << 20):
        calls = _calls(size)
        lines = [(side, body + b"\n") for side, body in calls]
        yield _row(f"MCP over stdio, results of {name}", calls, lines, _stdio, rounds)
        yield _row(
            f"MCP over HTTP, results of {name}",
            calls,
            _over_http(calls, b"identity"),
            _http,
            rounds,
        )
    yield _row("The same with gzip", calls, _over_http(calls, b"gzip"), _http, rounds)
    conversation = _conversation()
    yield _row(
        "A model conversation of 150 turns",
        conversation,
        _over_http(conversation, b"identity"),
        _http,
        rounds,
    )
