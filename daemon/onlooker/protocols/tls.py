"""TLS: the name that the client asked for, and the plaintext where the run has the secrets.

A probe does not say which connection a secret is for, so each is tried on the first records.
"""

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass, field

from onlooker.protocols.first_bytes import Hello, parse_hello
from onlooker.protocols.limits import MAX_HEADERS, Undecodable
from onlooker.protocols.tls_records import APPLICATION, HANDSHAKE, HEADER, Opener, openers

PLAINTEXT_LOG = b"PLAINTEXT\n"
"""The key log of a masked pack, whose opened records hold their plaintext."""
_LABELS = (b"CLIENT_TRAFFIC_SECRET_0", b"SERVER_TRAFFIC_SECRET_0", b"CLIENT_RANDOM")
_AFTER_THE_HANDSHAKE = (b"\x04", b"\x18")  # a session ticket, a key update
_MAX_UNOPENED, _MAX_CANDIDATES, _MAX_TRIALS = 32, 4096, 4_000_000


class Keyring:
    """A run's secrets: those of a key log, and those that the probes have seen so far."""

    def __init__(self, key_log: bytes = b"") -> None:
        self.is_masked = key_log == PLAINTEXT_LOG
        self.probed: list[bytes] = []
        self.logged: dict[bytes, list[bytes]] = {}
        """By the client's random bytes."""
        self.trials_left = _MAX_TRIALS
        for words in map(bytes.split, key_log.splitlines()):
            if len(words) == 3 and words[0] in _LABELS:
                with contextlib.suppress(ValueError):
                    random, secret = (bytes.fromhex(word.decode()) for word in words[1:])
                    self.logged.setdefault(random, []).append(secret)

    def add(self, secret: bytes, is_masked: bool = False) -> None:
        self.is_masked |= is_masked
        self.probed.append(secret)


@dataclass
class _Direction:
    buffer: bytearray = field(default_factory=bytearray)
    opener: Opener | None = None
    unopened: list[bytes] = field(default_factory=list)
    """The handshake's records, and any that came before their secret."""
    tried: tuple[int, int] = (0, 0)
    """How many of those have been tried with how many secrets."""


class Tls:
    def __init__(self, keyring: Keyring, is_client: bool) -> None:
        """The probes are in place only after a server has derived its own secret."""
        self.hello: Hello | None = None
        self.first_keys: dict[bool, Opener] = {}
        """Of the client and of the server, as they were before their first record."""
        self._keyring, self._is_client = keyring, is_client
        self._since = len(keyring.probed)
        self._directions = {True: _Direction(), False: _Direction()}
        self._handshake = bytearray()
        self._server_hello = b""
        self._has_given_up = False

    @property
    def why_closed(self) -> str:
        if self.hello is None or not any(way.tried[0] for way in self._directions.values()):
            return "its handshake was not finished"
        if self.hello.early_data:
            return "it sent data before its handshake was finished"
        if self._randoms:
            return "it uses TLS 1.2, with a cipher or a library that cannot be opened"
        return "no secret that opens it was recorded"

    def feed(self, asking: bool, data: bytes) -> Iterator[bytes]:
        """The plaintext, if there are keys for it."""
        if self._has_given_up:
            return
        way = self._directions[asking]
        way.buffer += data
        while len(way.buffer) >= (end := HEADER + int.from_bytes(way.buffer[3:HEADER])):
            record = bytes(way.buffer[:end])
            del way.buffer[:end]
            if self.hello is None and asking:
                self._greet(record)
            elif not (self._server_hello or asking):
                self._server_hello = record[HEADER:]
            elif record.startswith(APPLICATION) and self.hello and not self._has_given_up:
                yield from self._open(way, [record] if way.opener else self._try(asking, record))

    def _open(self, way: _Direction, records: list[bytes]) -> Iterator[bytes]:
        for record in records:
            if not way.opener or (inner := way.opener.open(record)) is None:
                raise Undecodable("a TLS record does not open with its connection's key")
            if inner.endswith(APPLICATION) and len(inner) > 1:
                yield inner[:-1]

    def _try(self, asking: bool, record: bytes) -> list[bytes]:
        """Look for the direction's keys. Returns the records that they are for."""
        way, secrets = self._directions[asking], self._candidates()
        way.unopened.append(record)
        (old_records, old_secrets), way.tried = way.tried, (len(way.unopened), len(secrets))
        for index, each in enumerate(way.unopened):
            for opener in self._openers(asking, secrets[old_secrets * (index < old_records) :]):
                inner = copy.copy(opener).open(each)
                # The handshake has secrets of its own, which the probes see too.
                if inner is not None and (
                    not inner.endswith(HANDSHAKE) or inner.startswith(_AFTER_THE_HANDSHAKE)
                ):
                    way.opener, self.first_keys[asking] = opener, copy.copy(opener)
                    records, way.unopened = way.unopened[index:], []
                    return records
        if len(way.unopened) > _MAX_UNOPENED:
            self._has_given_up, way.unopened = True, []
            if self.first_keys:
                raise Undecodable("only one direction of its TLS could be opened")
        return []

    def _candidates(self) -> list[bytes]:
        assert self.hello
        keyring = self._keyring
        probed = keyring.probed[self._since : self._since + _MAX_CANDIDATES * self._is_client]
        return [] if self.hello.early_data else keyring.logged.get(self.hello.random, []) + probed

    def _openers(self, asking: bool, secrets: list[bytes]) -> Iterator[Opener]:
        if self._keyring.is_masked:
            yield Opener()
        self._keyring.trials_left -= len(secrets)
        for secret in secrets if self._keyring.trials_left > 0 else ():
            yield from openers(secret, asking, self._randoms)

    @property
    def _randoms(self) -> bytes | None:
        """Both, if the server chose a cipher from before TLS 1.3."""
        hello = self._server_hello
        suite = hello[39 + int.from_bytes(hello[38:39]) :][:1]
        return hello[6:38] + self.hello.random if self.hello and suite not in b"\x13" else None

    def _greet(self, record: bytes) -> None:
        self._handshake += record[HEADER:]
        if not record.startswith(HANDSHAKE) or len(self._handshake) > MAX_HEADERS:
            raise Undecodable("it is not valid TLS")
        if len(self._handshake) >= 4 + int.from_bytes(self._handshake[1:4]):
            self.hello = parse_hello(bytes(self._handshake))
