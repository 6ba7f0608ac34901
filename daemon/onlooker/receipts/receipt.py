"""What a receipt holds, and what is signed."""

import hashlib
from typing import Any

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from onlooker.protocols.json_documents import Document, as_javascript

META_KEY = "onlooker/receipt"
VERSION = 1
_CONTEXT = b"onlooker receipt\0"


def _canonical(value: Any) -> bytes:
    """Raises ValueError for what RFC 8785 cannot spell: a lone surrogate, or NaN."""
    return rfc8785.dumps(as_javascript(value))


def digests(arguments: Any, result: Document) -> dict[str, str]:
    """Of the result, only what a model may see: SDKs add other keys on the way out."""
    shown = {
        "content": result.get("content") or [],
        "structuredContent": result.get("structuredContent"),
        "isError": bool(result.get("isError")),
    }
    parts = {"arguments_sha256": {} if arguments is None else arguments, "result_sha256": shown}
    return {name: hashlib.sha256(_canonical(part)).hexdigest() for name, part in parts.items()}


def signed_bytes(receipt: Document) -> bytes:
    return _CONTEXT + _canonical({key: receipt[key] for key in receipt if key != "signature"})


def signature_holds(receipt: Document) -> bool:
    """By the key that the receipt names, whoever's that is."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(receipt["key"]))
        key.verify(bytes.fromhex(receipt["signature"]), signed_bytes(receipt))
    except (InvalidSignature, KeyError, TypeError, ValueError):
        return False
    return True
