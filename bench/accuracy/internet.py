"""Network and mount namespaces in which every host name leads to the scripted model.

A client can then run with its default settings, and nothing that it sends leaves the machine.
"""

import contextlib
import ctypes
import json
import os
import socketserver
import ssl
import threading
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from onlooker.scripted import ScriptedModel, Step
from onlooker.scripted.network import loopback_only

_NEW_MOUNTS, _BIND, _PRIVATE = 0x20000, 0x1000, 0x44000
_TRUSTING = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "GIT_SSL_CAINFO")
_NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true", "METADATA_SERVER_DETECTION": "none"}
_PEM = serialization.Encoding.PEM
_libc = ctypes.CDLL(None, use_errno=True)


_MODEL = {
    "id": "claude-sonnet-4-5",
    "name": "Sonnet",
    "release_date": "2025-09-29",
    **dict.fromkeys(("attachment", "temperature", "tool_call"), True),
    "reasoning": False,
    "limit": {"context": 200_000, "output": 64_000},
}
_CATALOGUE = {
    name: {"id": name, "name": name, "env": [f"{name.upper()}_API_KEY"], **how}
    | {"models": {_MODEL["id"]: _MODEL}}
    for name, how in {
        "anthropic": {"npm": "@ai-sdk/anthropic"},
        "deepseek": {"npm": "@ai-sdk/openai-compatible", "api": "https://api.deepseek.com"},
    }.items()
}


class _Internet(ScriptedModel):
    def answer(self, method: str, target: str, body: bytes, coding: str) -> tuple[int, str, bytes]:
        if target == "/api.json":  # OpenCode's list of models, without which old releases stall
            return 200, "application/json", json.dumps(_CATALOGUE).encode()
        return super().answer(method, target, body, coding)


@contextlib.contextmanager
def mock_internet(
    steps: Sequence[Step], folder: Path, branches: Mapping[str, Sequence[Step]] | None = None
) -> Iterator[tuple[ScriptedModel, dict[str, str]]]:
    """Gives the model, and the variables that make a client trust its certificates."""
    folder.mkdir(parents=True)
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    (folder / "hosts").write_text("127.0.0.1 localhost\n")
    with (
        loopback_only(),
        _in_place_of_the_hosts(folder / "resolv.conf", folder / "hosts"),
        socketserver.UDPServer(("127.0.0.1", 53), _Resolver) as resolver,
        _Internet(steps, 443, _for_any_name(folder), branches) as model,
    ):
        threading.Thread(target=resolver.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield model, dict.fromkeys(_TRUSTING, str(folder / "ca.pem")) | _NO_METADATA
        finally:
            resolver.shutdown()


@contextlib.contextmanager
def _in_place_of_the_hosts(*files: Path) -> Iterator[None]:
    """Only this thread, and whatever it starts, sees these files in /etc."""
    cwd = os.getcwd()
    with open("/proc/thread-self/ns/mnt") as outside:
        _check(_libc.unshare(_NEW_MOUNTS))
        try:
            _check(_libc.mount(None, b"/", None, _PRIVATE, None))
            for file in files:
                _check(_libc.mount(bytes(file), bytes("/etc" / Path(file.name)), None, _BIND, None))
            yield
        finally:
            _check(_libc.unshare(0x200))  # its folders, which the threads that it started share
            _check(_libc.setns(outside.fileno(), _NEW_MOUNTS))
            os.chdir(cwd)


def _check(failed: int) -> None:
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class _Resolver(socketserver.DatagramRequestHandler):
    def handle(self) -> None:
        query = self.rfile.read()
        question = query[12 : query.index(b"\0", 12) + 5]
        is_ipv4 = question[-4:-2] == b"\0\1"
        header = query[:2] + b"\x81\x80\0\1" + bytes([0, is_ipv4, 0, 0, 0, 0])
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + bytes([127, 0, 0, 1])
        self.wfile.write(header + question + answer * is_ipv4)


def _for_any_name(folder: Path) -> ssl.SSLContext:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    authority = x509.Name.from_rfc4514_string("CN=Throwaway authority")
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )

    def certificate(subject: x509.Name, extension: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(
            authority,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),
            now + timedelta(days=1),
        )
        return builder.add_extension(extension, False).sign(key, hashes.SHA256()).public_bytes(_PEM)

    @cache
    def context_for(host: str) -> ssl.SSLContext:
        names = x509.SubjectAlternativeName([x509.DNSName(host)])
        chain = folder / f"{x509.random_serial_number()}.pem"
        chain.write_bytes(secret + certificate(x509.Name.from_rfc4514_string("CN=Mock"), names))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(chain)
        return context

    def choose(line: ssl.SSLSocket | ssl.SSLObject, host: str | None, _: object) -> None:
        line.context = context_for(host or "localhost")

    (folder / "ca.pem").write_bytes(certificate(authority, x509.BasicConstraints(True, None)))
    first = context_for("localhost")
    first.sni_callback = choose
    return first
