"""Signing results, for a server's own use or for the wrapper's."""

import os
import re
import uuid
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from onlooker.bundle import host_key
from onlooker.errors import UsageError
from onlooker.protocols.json_documents import Document, mapping
from onlooker.receipts.receipt import META_KEY, VERSION, digests, signed_bytes
from onlooker.text import read_text


def run_nonce() -> str:
    """The nonce of the run that this process is in, or an empty string outside one.

    It is in the name of the run's cgroup, because clients filter their servers' environments.
    """
    try:
        found = re.findall(r"/onlooker-([0-9a-f]{32})\b", Path("/proc/self/cgroup").read_text())
    except OSError:
        return ""
    return str(found[-1]) if found else ""


def read_public_key(path: Path) -> str:
    """A trusted key, as the `.pub` file beside a signer's key holds it."""
    return host_key.read_public(path, "receipt key").hex()


class Signer:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = key
        self.nonce = run_nonce()
        """What receipts carry unless `sign` is given another."""
        self.public_key = key.public_key().public_bytes_raw().hex()

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """The key is made on first use, with its public half beside it as `.pub`."""
        private = Path(path)
        try:
            if private.suffix.lower() == ".pub":
                raise UsageError(f"{private} is a public key: give the private one")
            if not private.exists():
                host_key.publish(private, Ed25519PrivateKey.generate().private_bytes_raw(), 0o600)
            secret = bytes.fromhex(read_text(private, "receipt key"))
            signer = cls(Ed25519PrivateKey.from_private_bytes(secret))
            if not (public := private.with_suffix(".pub")).exists():
                host_key.publish(public, bytes.fromhex(signer.public_key), 0o644)
        except OSError as error:
            raise UsageError(f"cannot use the receipt key {private}: {error.strerror}") from None
        except ValueError:
            raise UsageError(f"{private} is not a key: it must hold 64 hex digits") from None
        return signer

    async def middleware(self, ctx: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        """For the Python SDK: `server.middleware.append(signer.middleware)` signs every result."""
        result = await call_next(ctx)
        if ctx.method != "tools/call":
            return result
        if not isinstance(result, dict):
            result = result.model_dump(by_alias=True, mode="json", exclude_none=True)
        if result.get("resultType", "complete") != "complete":
            return result
        return self.sign(ctx.params["name"], ctx.params.get("arguments"), result)

    def sign(
        self, tool: str, arguments: Any, result: Document, nonce: str | None = None
    ) -> dict[str, Any]:
        """The result, with a receipt in its `_meta`. Give both as they are on the wire.

        A server outside the run must be told a `nonce` of that run.
        """
        receipt: dict[str, Any] = {
            "version": VERSION,
            "id": str(uuid.uuid4()),
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "nonce": self.nonce if nonce is None else nonce,
            "tool": tool,
            **digests(arguments, result),
            "key": self.public_key,
        }
        receipt["signature"] = self._key.sign(signed_bytes(receipt)).hex()
        return {**result, "_meta": {**mapping(result.get("_meta")), META_KEY: receipt}}
