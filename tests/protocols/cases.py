"""Conversations as two peers would have them, made with other libraries than the decoders use."""

import gzip
import json
import ssl
import zlib

import brotli
import h2.config
import h2.connection
import trustme
import wsproto
import zstandard
from wsproto import events as ws
from wsproto.extensions import PerMessageDeflate

from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.http.exchanges import CarriedDocument, Exchanges
from onlooker.protocols.limits import Budget, Undecodable
from onlooker.protocols.tls import Keyring

QUESTION, ANSWER = {"question": "grüße"}, {"answer": "x" * 150}
BOTH = [(True, QUESTION), (False, ANSWER)]
ASKED, ANSWERED = json.dumps(QUESTION).encode(), json.dumps(ANSWER).encode()
CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}


def decode(turns, secrets=None):
    """The link, and the documents that it carried. A turn's bytes are None for a hole."""
    link, exchanges, happenings = ConnectionDecoder(Budget(), secrets or Keyring()), Exchanges(), []
    try:
        for outward, data in turns:
            for event in (
                link.feed(outward, data) if data is not None else link.hole("a hole") or ()
            ):
                happenings += exchanges.feed(event)
        happenings += exchanges.finish()
    except Undecodable as error:
        link.problem = str(error)
    return link, [(h.asking, h.document) for h in happenings if isinstance(h, CarriedDocument)]


def splits(turns):
    for index, (side, data) in enumerate(turns):
        for at in range(len(data)):
            yield turns[:index], (side, data[:at]), (side, data[at:]), turns[index + 1 :]


def request(body=ASKED, *headers):
    head = [
        b"POST /x HTTP/1.1",
        b"Host: Peer.example:80",
        b"Content-Length: %d" % len(body),
        *headers,
    ]
    return True, b"\r\n".join([*head, b"", body])


def response(body=ANSWERED, *headers, kind=b"application/json", framed=True):
    head = [b"HTTP/1.1 200 OK", b"Content-Type: " + kind, *headers]
    return False, b"\r\n".join([*head, *[b"Content-Length: %d" % len(body)] * framed, b"", body])


def chunked(body, *headers, **options):
    pieces = [body[at : at + 37] for at in range(0, len(body), 37)]
    framed = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    return response(framed, b"Transfer-Encoding: chunked", *headers, framed=False, **options)


def http2():
    client, server = (
        h2.connection.H2Connection(h2.config.H2Configuration(side)) for side in (True, False)
    )
    client.initiate_connection()
    server.initiate_connection()
    head = {":method": "POST", ":scheme": "http", ":authority": "peer.example", ":path": "/x"}
    for stream in (1, 3):
        client.send_headers(stream, list(head.items()))
    for stream in (1, 3):
        client.send_data(stream, ASKED, end_stream=True)
    server.receive_data(asked := client.data_to_send())
    head = {":status": "200", "content-type": "application/json", "content-encoding": "gzip"}
    packed = gzip.compress(ANSWERED)
    for stream in (3, 1):
        server.send_headers(stream, list(head.items()))
        server.send_data(stream, packed[:9], pad_length=3)
    for stream in (3, 1):
        server.send_data(stream, packed[9:])
        server.send_headers(stream, [("trailer", "x")], end_stream=True)
    return [(True, asked), (False, server.data_to_send())]


def websocket(deflate):
    client, server = (
        wsproto.WSConnection(wsproto.ConnectionType.CLIENT),
        wsproto.WSConnection(wsproto.ConnectionType.SERVER),
    )
    opening = client.send(
        ws.Request("peer.example", "/x", extensions=[PerMessageDeflate()] * deflate)
    )
    server.receive_data(opening)
    list(server.events())
    accepted = server.send(ws.AcceptConnection(extensions=[PerMessageDeflate()] * deflate))
    client.receive_data(accepted)
    list(client.events())
    halves = [
        ws.Ping(),
        ws.Message(ASKED[:5].decode(), message_finished=False),
        ws.Message(ASKED[5:].decode()),
    ]
    asked = b"".join(map(client.send, halves))
    return [
        (True, opening),
        (False, accepted),
        (True, asked),
        (False, server.send(ws.Message(ANSWERED))),
    ]


def encrypted(turns, key_log, version=ssl.TLSVersion.TLSv1_3, cipher=None):
    authority = trustme.CA()
    contexts = {
        True: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        False: ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    }
    authority.configure_trust(contexts[True])
    authority.issue_cert("peer.example").configure_cert(contexts[False])
    contexts[True].keylog_filename, contexts[True].maximum_version = key_log, version
    contexts[True].set_ciphers(cipher or "DEFAULT")
    inward, outward = ({side: ssl.MemoryBIO() for side in contexts} for _ in range(2))
    names = {True: {"server_hostname": "peer.example"}, False: {"server_side": True}}
    ends = {s: contexts[s].wrap_bio(inward[s], outward[s], **names[s]) for s in contexts}
    wire = []
    for side, data in [*[(True, None), (False, None)] * 3, *turns]:
        try:
            ends[side].write(data) if data else ends[side].do_handshake()
        except ssl.SSLWantReadError:
            assert not data
        if sent := outward[side].read():
            inward[not side].write(sent)
            wire.append((side, sent))
    return wire


TUNNEL = [
    (True, b"CONNECT peer.example:443 HTTP/1.1\r\nHost: peer.example\r\n\r\n"),
    (False, b"HTTP/1.1 200 OK\r\n\r\n"),
]
HEAD = [
    (True, b"HEAD / HTTP/1.1\r\nHost: peer.example\r\n\r\n"),
    (False, b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"),
]
EVENTS = (
    b"\xef\xbb\xbf: ping\r\n\r\nevent: message\r\ndata: [1,\rdata:2]\n\ndata: %b\r\n\r\n" % ANSWERED
)

# name: the turns, and the documents in them
CASES = {
    "keep-alive": ([request(), response(), *HEAD, request(), chunked(ANSWERED)], BOTH * 2),
    "pipelined": (
        [request(), request(), response(), response()],
        sorted(BOTH * 2, key=lambda d: not d[0]),
    ),
    "until-close": ([request(), response(framed=False)], BOTH),
    "continue": ([request(), (False, b"HTTP/1.1 100 Continue\r\n\r\n"), response()], BOTH),
    "upgrade-declined": (
        [request(ASKED, b"Upgrade: h2c"), response(), request(), response()],
        BOTH * 2,
    ),
    **{
        name: ([request(), chunked(pack(ANSWERED), b"Content-Encoding: " + name.encode())], BOTH)
        for name, pack in CODINGS.items()
    },
    "events": (
        [request(), chunked(EVENTS, kind=b"text/event-stream")],
        [BOTH[0], (False, [1, 2]), BOTH[1]],
    ),
    "connect": ([*TUNNEL, request(), response()], BOTH),
    "http2": (http2(), sorted(BOTH * 2, key=lambda d: not d[0])),
    "websocket": (websocket(deflate=False), BOTH),
    "websocket-deflate": (websocket(deflate=True), BOTH),
}
