"""Where an HTTP/1.1 message ends, and the heads that a strict parser would refuse."""

import pytest

from onlooker.protocols.limits import MAX_HEADERS
from tests.protocols.cases import ANSWERED, ASKED, BOTH, chunked, decode, request, response, splits


def respelled(turn, old, new):
    side, data = turn
    assert old in data
    return side, data.replace(old, new)


def in_one_read(*turns):
    return turns[0][0], b"".join(data for _, data in turns)


UNUSUAL = {
    "unknown method": [respelled(request(), b"POST", b"BREW"), response()],
    "no host": [respelled(request(), b"Host: Peer.example:80\r\n", b""), response()],
    "no reason": [request(), respelled(response(), b"200 OK", b"200")],
    "bare line feeds": [respelled(turn, b"\r\n", b"\n") for turn in (request(), response())],
    "folded header": [request(), respelled(response(), b"Type: ", b"Type:\r\n\t")],
    "length twice": [
        request(ASKED, b"Content-Length: %d" % len(ASKED)),
        response(ANSWERED, b"content-length: %d" % len(ANSWERED)),
    ],
    "length beside chunks": [request(), chunked(ANSWERED, b"Content-Length: 7")],
    "trailer": [request(), respelled(chunked(ANSWERED), b"\n0\r\n", b"\n0;a=b\r\nSum: 1\r\n")],
    "blank line in a chunk": [request(), chunked(b"\r\n\r\n" + ANSWERED)],
    "declined upgrade with a body": [
        request(ASKED, b"Connection: Upgrade", b"Upgrade: h2c"),
        response(),
    ],
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_the_next_message_begins_where_an_unusual_one_ends(name):
    asked, answered = UNUSUAL[name]
    turns = [in_one_read(asked, request()), in_one_read(answered, response())]
    for before, head, tail, after in splits(turns):
        link, found = decode([*before, head, tail, *after])
        assert link.state == "decoded"
        assert sorted(found, key=lambda each: not each[0]) == [BOTH[0]] * 2 + [BOTH[1]] * 2


@pytest.mark.parametrize("status", [b"204 No Content", b"304 Not Modified"])
def test_a_reply_without_content_has_none_whatever_its_length(status):
    empty = False, b"HTTP/1.1 %b\r\nContent-Length: 11\r\n\r\n" % status
    link, found = decode([request(), empty, request(), response()])
    assert (link.state, found) == ("decoded", [BOTH[0], *BOTH])


def test_the_chunks_before_a_damaged_one_count():
    events = chunked(b"data: %b\n\n" % ANSWERED, kind=b"text/event-stream")
    link, found = decode([request(), respelled(events, b"\n0\r\n", b"\nz\r\n")])
    assert (link.state, found) == ("undecoded", BOTH)


@pytest.mark.parametrize(
    "reply",
    [
        response(ANSWERED, b"Content-Length: 7"),
        respelled(response(), b"Length: ", b"Length: " + b"0" * 5000),
        response(ANSWERED, b"Transfer-Encoding: gzip", framed=False),
        (False, b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"),
        (False, b"HTTP/1.1 200 OK\r\nName: " + b"x" * MAX_HEADERS),
    ],
    ids=["two lengths", "endless length", "unknown framing", "unasked switch", "endless head"],
)
def test_a_reply_that_cannot_be_framed(reply):
    link, found = decode([request(), reply])
    assert link.problem.startswith("it is not valid HTTP/1.1")
    assert found == BOTH[:1]
