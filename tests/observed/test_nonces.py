import base64
import gzip
import json
from urllib.parse import quote

import pytest

from onlooker.observed.nonces import NonceFinder

TOKEN = 'tok/en "ü" 0123456789'
ENCODERS = {
    "plain": lambda data: data,
    "json": lambda data: json.dumps(data.decode()).encode(),
    "url": lambda data: quote(data, safe="").encode(),
    "hex": lambda data: data.hex().upper().encode(),
    "base64": base64.encodebytes,
    "gzip": gzip.compress,
}


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("lead", [50, 51, 52])
def test_a_nonce_is_found_wherever_the_stream_is_split(encoding, lead):
    data = ENCODERS[encoding](f"{'.' * lead}{TOKEN}...".encode())
    finder = NonceFinder({"n": TOKEN})
    for cut in range(len(data)):
        hits = finder.scan(cut, data[:cut]) + finder.scan(cut, data[cut:])
        assert {(hit.nonce, hit.encoding) for hit in hits} == {("n", encoding)}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_near_miss_is_not(encoding):
    assert not NonceFinder({"n": TOKEN}).scan(
        1, ENCODERS[encoding](TOKEN.replace("4", "5").encode())
    )


def test_halves_in_two_streams_are_not_joined():
    finder, data = NonceFinder({"n": TOKEN}), TOKEN.encode()
    assert finder.scan(1, data[:9]) + finder.scan(2, data[9:]) == []
