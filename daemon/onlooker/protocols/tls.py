"""TLS: the name that the client asked for, and the plaintext of TLS 1.3 where a key log has it."""

import contextlib
from collections.abc import Iterator, Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from onlooker.protocols.first_bytes import Hello, parse_hello
from onlooker.protocols.limits import MAX_HEADERS, Undecodable

TrafficSecrets = Mapping[tuple[bytes, bool], bytes]
"""First traffic secrets, by the client's random bytes and whether they are the client's."""

_HANDSHAKE, _APPLICATION = 22, 23
_KEY_UPDATE = 24
_HEADER = 5
_MAX_HANDSHAKE_RECORDS = 32
_CLEAR_TAG = b"\0in the clear\0\0\0"
PLAINTEXT_LOG = b"PLAINTEXT\n"
"""The key log of a masked pack, whose records have their plaintext and that tag."""
_LABELS = {b"CLIENT_TRAFFIC_SECRET_0": True, b"SERVER_TRAFFIC_SECRET_0": False}


def parse_key_log(data: bytes) -> TrafficSecrets:
    secrets = {(b"", True): b""} if data == PLAINTEXT_LOG else {}
    for words in map(bytes.split, data.splitlines()):
        if len(words) == 3 and words[0] in _LABELS:
            try:
                random, secret = (bytes.fromhex(word.decode()) for word in words[1:])
            except ValueError:
                continue
            secrets[random, _LABELS[words[0]]] = secret
    return secrets


class _Opener:
    """One direction's keys. The secret's length gives the hash, and a trial gives the cipher."""

    def __init__(self, secret: bytes) -> None:
        self.proven = False
        self._skipped = 0
        self._use(secret)

    def _use(self, secret: bytes) -> None:
        self._secret, self._number = secret, 0
        self._iv = int.from_bytes(self._derived(b"iv", 12), "big")
        short, long = self._derived(b"key", 16), self._derived(b"key", 32)
        self._ciphers: list[AESGCM | ChaCha20Poly1305] = (
            [AESGCM(long)] if len(secret) == 48 else [AESGCM(short), ChaCha20Poly1305(long)]
        )

    def _derived(self, label: bytes, size: int) -> bytes:
        info = b"\0%c%ctls13 %b\0" % (size, 6 + len(label), label)
        digest = hashes.SHA384() if len(self._secret) == 48 else hashes.SHA256()
        return HKDFExpand(digest, size, info).derive(self._secret)

    def open(self, record: bytes) -> bytes:
        """Its content and its type, or nothing for a record of the handshake."""
        nonce = (self._iv ^ self._number).to_bytes(12, "big")
        for cipher in self._ciphers:
            try:
                inner = cipher.decrypt(nonce, record[_HEADER:], record[:_HEADER]).rstrip(b"\0")
            except InvalidTag:
                continue
            self._ciphers, self._number, self.proven = [cipher], self._number + 1, True
            if inner[-1:] == bytes([_HANDSHAKE]) and inner[0] == _KEY_UPDATE:
                self._use(self._derived(b"traffic upd", len(self._secret)))
            return inner
        self._skipped += 1  # the handshake's records come first, under other keys
        if self.proven or self._skipped > _MAX_HANDSHAKE_RECORDS:
            raise Undecodable("a TLS record does not open with the logged key")
        return b""


class _Clear:
    """Stands in for the keys of a masked pack."""

    proven = False

    def open(self, record: bytes) -> bytes:
        if not record.endswith(_CLEAR_TAG):
            return b""
        self.proven = True
        return record[_HEADER : -len(_CLEAR_TAG)].rstrip(b"\0")


def in_the_clear(stream: bytes, secret: bytes) -> bytes:
    """One direction of a connection, with the application's records opened. No size changes."""
    result, opener = bytearray(stream), _Opener(secret)
    at = max(stream.find(b"\x16\x03"), 0)  # after the request for a tunnel, or its answer
    with contextlib.suppress(Undecodable):
        while (end := at + _HEADER + int.from_bytes(stream[at + 3 : at + _HEADER])) <= len(stream):
            inner = opener.open(stream[at:end]) if stream[at] == _APPLICATION else b""
            if inner[-1:] == bytes([_APPLICATION]):
                size = end - at - _HEADER - len(_CLEAR_TAG)
                result[at + _HEADER : end] = inner.ljust(size, b"\0") + _CLEAR_TAG
            at = end
    return bytes(result)


class Tls:
    def __init__(self, secrets: TrafficSecrets) -> None:
        self.hello: Hello | None = None
        self._secrets = secrets
        self._openers: dict[bool, _Opener | _Clear] = {}
        self._buffers = {True: bytearray(), False: bytearray()}
        self._handshake = bytearray()

    @property
    def has_keys(self) -> bool:
        return self.is_open or any(isinstance(each, _Opener) for each in self._openers.values())

    @property
    def is_open(self) -> bool:
        """Whether the keys have opened something, which shows that they are the right ones."""
        return any(opener.proven for opener in self._openers.values())

    def feed(self, asking: bool, data: bytes) -> Iterator[bytes]:
        """The plaintext, if there are keys for it."""
        if self.hello and not self._openers:
            return
        buffer = self._buffers[asking]
        buffer += data
        while len(buffer) >= (end := _HEADER + int.from_bytes(buffer[3:_HEADER], "big")):
            record = bytes(buffer[:end])
            del buffer[:end]
            if self.hello is None and asking:
                self._greet(record)
            elif record[0] == _APPLICATION and self._openers:
                inner = self._openers[asking].open(record)
                yield from [inner[:-1]] * (len(inner) > 1 and inner[-1] == _APPLICATION)

    def _greet(self, record: bytes) -> None:
        self._handshake += record[_HEADER:]
        if record[0] != _HANDSHAKE or len(self._handshake) > MAX_HEADERS:
            raise Undecodable("it is not valid TLS")
        if len(self._handshake) >= 4 + int.from_bytes(self._handshake[1:4], "big"):
            self.hello = hello = parse_hello(bytes(self._handshake))
            secrets = {side: self._secrets.get((hello.random, side)) for side in (True, False)}
            if all(secrets.values()) and not hello.early_data:
                self._openers = {side: _Opener(key) for side, key in secrets.items() if key}
            elif (b"", True) in self._secrets:
                self._openers = {True: _Clear(), False: _Clear()}
