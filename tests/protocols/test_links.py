"""Each protocol: whole, split at every byte, with a hole, damaged, and past its limits."""

import io
import random
import ssl

import dns.message
import dns.rrset
import pytest

from onlooker.protocols import dns as lookups
from onlooker.protocols import limits
from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.http.events import Body
from onlooker.protocols.tls import PLAINTEXT_LOG, Keyring
from tests.protocols.cases import (
    ANSWERED,
    BOTH,
    CASES,
    CODINGS,
    TUNNEL,
    decode,
    encrypted,
    request,
    response,
    splits,
)


@pytest.fixture(params=[*CASES, ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def case(request, tmp_path):
    if request.param in CASES:
        return *CASES[request.param], None
    turns, documents = CASES["keep-alive"]
    turns = [*TUNNEL, *encrypted(turns, tmp_path / "keys", request.param)]
    return turns, documents, Keyring((tmp_path / "keys").read_bytes())


def test_whole_and_split_at_every_byte(case):
    turns, documents, secrets = case
    link, found = decode(turns, secrets)
    assert (link.state, link.host, found) == ("decoded", "peer.example", documents)
    bytewise = [(side, bytes([byte])) for side, data in turns for byte in data]
    assert decode(bytewise, secrets)[1] == documents
    for before, head, tail, after in splits(turns):
        assert decode([*before, head, tail, *after], secrets)[1] == documents


def test_a_hole_ends_the_decoding_and_invents_nothing(case):
    turns, documents, secrets = case
    for before, head, (side, tail), after in list(splits(turns))[::7]:
        link, found = decode([*before, head, (side, None), (side, tail[1:]), *after], secrets)
        assert link.state == "undecoded"
        assert all(document in documents for document in found)


def test_damage_never_raises(case):
    turns, _, secrets = case
    chance, states = random.Random(4003), set()
    for _ in range(400):
        damaged = [(side, bytearray(data)) for side, data in turns]
        for _ in range(chance.choice([1, 1, 2, 9])):
            data = chance.choice(damaged)[1]
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        states.add(decode([(side, bytes(data)) for side, data in damaged], secrets)[0].state)
    assert {"decoded", "undecoded"} <= states


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_tls_without_its_keys_is_opaque_and_has_a_name(tmp_path, version):
    link, found = decode(encrypted([request(), response()], tmp_path / "keys", version))
    assert (link.state, link.host, found) == ("opaque", "peer.example", [])


def test_wrong_keys_are_not_taken_for_silence(tmp_path):
    turns = encrypted([request(), response()], tmp_path / "keys")
    keyring = Keyring((tmp_path / "keys").read_bytes())
    keyring.logged = {key: [s[::-1] for s in secrets] for key, secrets in keyring.logged.items()}
    assert decode(turns, keyring)[0].why_opaque == "no secret that opens it was recorded"


@pytest.mark.parametrize(
    "cipher", [None, "ECDHE+AESGCM+AES128", "ECDHE+AESGCM+AES256", "ECDHE+CHACHA20"]
)
def test_secrets_with_no_label_find_their_connections_and_leave_plaintext(tmp_path, cipher):
    version = ssl.TLSVersion.TLSv1_2 if cipher else ssl.TLSVersion.TLSv1_3
    talks = [[request(b"[%d]" % n), response()] for n in range(3)]
    wires = [encrypted(turns, tmp_path / "keys", version, cipher) for turns in talks]
    keyring = Keyring()
    links = [ConnectionDecoder(limits.Budget(), keyring) for _ in wires]
    for link, wire in zip(links, wires, strict=True):
        assert [event for turn in wire[:-2] for event in link.feed(*turn)] == []
    for line in reversed((tmp_path / "keys").read_text().splitlines()[1:]):
        keyring.add(bytes.fromhex(line.split()[2]))
    for number, (link, wire) in enumerate(zip(links, wires, strict=True)):
        bodies = [e.data for turn in wire[-2:] for e in link.feed(*turn) if isinstance(e, Body)]
        assert bodies == [b"[%d]" % number, ANSWERED]
        clear = {
            side: io.BytesIO(keys.in_the_clear(b"".join(d for s, d in wire if s == side)))
            for side, keys in link.tls.records.first_keys.items()
        }
        masked = [(side, clear[side].read(len(data))) for side, data in wire]
        assert decode(masked, Keyring(PLAINTEXT_LOG))[1] == [(True, [number]), BOTH[1]]
        assert decode(masked)[0].state == "opaque"


def test_another_protocol_is_left_alone():
    assert decode([(False, b"220 mail\r\n"), (True, b"\x00\x01"), (True, None)])[0].state == "other"


def test_a_message_of_64_mib():
    link, found = decode([request(), response(b'"%b"' % (b"x," * (32 << 20)))])
    assert (link.state, len(found[1][1])) == ("decoded", 64 << 20)


@pytest.mark.parametrize("coding", CODINGS)
def test_a_compression_bomb(monkeypatch, coding):
    monkeypatch.setattr(limits, "_FREE_INFLATION", 1 << 20)
    bomb = response(CODINGS[coding](bytes(8 << 20)), b"Content-Encoding: " + coding.encode())
    link, found = decode([request(), bomb])
    assert (link.problem, found) == ("it inflates past the limit", BOTH[:1])


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (lambda: b"[" * 200 + b"]" * 200, ""),
        (lambda: b"[" * 202 + b"]" * 202, "a message nests more than 200 deep"),
        (lambda: b"[" * 1_000_000, "a message nests more than 200 deep"),
        (lambda: b"[" + b"[]," * 8_000_000 + b"0]", "a message has more than 8,000,000 values"),
    ],
)
def test_documents_past_a_limit(body, problem):
    assert decode([request(), response(body())])[0].problem == problem


def test_a_dns_reply_names_its_addresses():
    reply = dns.message.make_response(dns.message.make_query("Peer.example", "A"))
    reply.answer += [
        dns.rrset.from_text("peer.example.", 1, "IN", "CNAME", "edge.example."),
        dns.rrset.from_text("edge.example.", 1, "IN", "A", "192.0.2.7"),
    ]
    wire, names = reply.to_wire(), {"192.0.2.7": "peer.example"}
    assert lookups.names_in(wire) == names
    framed = len(wire).to_bytes(2, "big") + wire
    for at in range(len(wire)):
        assert lookups.names_in(wire[:at]) == {}
        assert lookups.names_in_stream(framed + framed[:at]) == (names, framed[:at])
