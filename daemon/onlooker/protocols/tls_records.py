"""Opening TLS records: those of TLS 1.3, of TLS 1.2 with an AEAD cipher, and of a masked pack."""

import hmac
from collections.abc import Callable, Iterator
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305

HANDSHAKE, APPLICATION = b"\x16", b"\x17"
HEADER = 5
_KEY_UPDATE = b"\x18"
_TAG = 16
_CLEAR_TAG = b"\0in the clear\0\0"
"""A byte follows it: how many bytes at the record's end are no content, or 0 as in TLS 1.3."""

_Cipher = AESGCM | ChaCha20Poly1305
_Suite = tuple[Callable[[bytes], _Cipher], int, str]
"""A cipher, the size of its key, and a hash."""
_SUITES: list[_Suite] = [
    (AESGCM, 16, "sha256"),
    (AESGCM, 32, "sha384"),
    (ChaCha20Poly1305, 32, "sha256"),
]


class Opener:
    """One direction's keys. This one stands in for them in a masked pack."""

    def open(self, record: bytes) -> bytes | None:
        """Its content and then its type, or None if it is not the next under these keys."""
        if record[-_TAG:-1] != _CLEAR_TAG:
            return None
        if record[-1]:
            return record[HEADER : -record[-1]] + APPLICATION
        return record[HEADER:-_TAG].rstrip(b"\0")

    def in_the_clear(self, stream: bytes) -> bytes:
        """One direction of a connection, with its records opened. No size changes."""
        result = bytearray(stream)
        at = max(stream.find(b"\x16\x03"), 0)  # after the request for a tunnel, or its answer
        while (end := at + HEADER + int.from_bytes(stream[at + 3 : at + HEADER])) <= len(stream):
            if stream.startswith(APPLICATION, at) and (inner := self.open(stream[at:end])):
                result[at + HEADER : end] = self._cleared(inner, end - at - HEADER)
            at = end
        return bytes(result)

    def _cleared(self, inner: bytes, size: int) -> bytes:
        kept = inner if inner.endswith(APPLICATION) else b""  # a session ticket is a secret
        return kept.ljust(size - _TAG, b"\0") + _CLEAR_TAG + b"\0"


def openers(secret: bytes, asking: bool, randoms: bytes | None) -> Iterator[Opener]:
    """One for each cipher that the secret may be for. TLS 1.2 has `randoms`, the server's first."""
    for suite in _SUITES:
        if randoms and len(secret) == 48:
            yield _Tls12(secret, suite, asking, randoms)
        elif not randoms and len(secret) == (48 if suite[2] == "sha384" else 32):
            yield _Tls13(secret, suite)


class _Tls13(Opener):
    def __init__(self, secret: bytes, suite: _Suite) -> None:
        self._secret, self._suite, self._number = secret, suite, 0
        self._cipher, self._iv = _traffic_keys(secret, suite)

    def open(self, record: bytes) -> bytes | None:
        nonce = (self._iv ^ self._number).to_bytes(12)
        try:
            inner = self._cipher.decrypt(nonce, record[HEADER:], record[:HEADER]).rstrip(b"\0")
        except InvalidTag:
            return None
        self._number += 1
        if inner.endswith(HANDSHAKE) and inner.startswith(_KEY_UPDATE):
            secret = _expanded(self._secret, b"traffic upd", len(self._secret), self._suite[2])
            self._secret, self._number = secret, 0
            self._cipher, self._iv = _traffic_keys(secret, self._suite)
        return inner


@lru_cache(4096)
def _traffic_keys(secret: bytes, suite: _Suite) -> tuple[_Cipher, int]:
    cipher, size, digest = suite
    key, iv = _expanded(secret, b"key", size, digest), _expanded(secret, b"iv", 12, digest)
    return cipher(key), int.from_bytes(iv)


def _expanded(secret: bytes, label: bytes, size: int, digest: str) -> bytes:
    """RFC 8446's HKDF-Expand-Label, which needs one block for these sizes."""
    info = b"\0%c%ctls13 %b\0" % (size, 6 + len(label), label)
    return hmac.digest(secret, info + b"\1", digest)[:size]


class _Tls12(Opener):
    def __init__(self, master: bytes, suite: _Suite, asking: bool, randoms: bytes) -> None:
        cipher, size, digest = suite
        seed = chained = b"key expansion" + randoms
        block, iv_size = b"", 4 if cipher is AESGCM else 12
        while len(block) < 2 * (size + iv_size):  # the PRF of RFC 5246
            chained = hmac.digest(master, chained, digest)
            block += hmac.digest(master, chained + seed, digest)
        self._cipher = cipher(block[size * (not asking) :][:size])
        self._iv = block[2 * size + iv_size * (not asking) :][:iv_size]
        self._number = 1  # the handshake's last message was the first under these keys

    def open(self, record: bytes) -> bytes | None:
        start = HEADER + 12 - len(self._iv)  # with AES, the rest of the nonce is in the record
        if (size := len(record) - start - _TAG) < 0:
            return None
        nonce = self._iv + record[HEADER:start]
        if start == HEADER:
            nonce = (int.from_bytes(nonce) ^ self._number).to_bytes(12)
        try:
            described = self._number.to_bytes(8) + record[:3] + size.to_bytes(2)
            content = self._cipher.decrypt(nonce, record[start:], described)
        except InvalidTag:
            return None
        self._number += 1
        return content + APPLICATION

    def _cleared(self, inner: bytes, size: int) -> bytes:
        content = inner[:-1]
        return content.ljust(size - _TAG, b"\0") + _CLEAR_TAG + bytes([size - len(content)])
