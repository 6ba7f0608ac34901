"""The seal: an Ed25519 signature, in a DSSE envelope, over the end of the hash chain."""

import base64
import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from onlooker.bundle import validation
from onlooker.errors import BundleError

FILE_NAME = "seal.json"
PAYLOAD_TYPE = "application/vnd.onlooker.seal+json"
MASK = re.compile(r"\*msk[0-9a-f]{4}\**|\*{4,}")
"""What stands in a masked pack for a secret: its own token, or only stars."""


def key_id(public_key: bytes) -> str:
    return hashlib.sha256(public_key).hexdigest()


@dataclass(frozen=True)
class Redaction:
    """What the signer of a redacted export says about it."""

    original: str
    """The original's `seal.json`, whole. It is empty if a crash left the original with none."""
    withheld: dict[str, validation.Int64]
    """How many values or streams of each sort."""
    paths: list[str]
    """The files whose content was withheld by choice."""
    verdict: str
    """The original's."""
    rules: list[str]
    """Those that it was judged by."""
    findings: list[str]
    """Its findings, each as a rule and the first event that it cites."""


@dataclass(frozen=True)
class Seal:
    manifest: str
    """The manifest's SHA-256."""
    head: str
    """The last hash of the chain."""
    segments: list[int]
    """Each segment's size."""
    public_key: str
    redaction: Redaction | None = None

    @property
    def signer(self) -> str:
        return key_id(bytes.fromhex(self.public_key))

    def signed_by(self, key: Ed25519PrivateKey) -> bytes:
        """For a seal that was made with no key at hand."""
        public_key = key.public_key().public_bytes_raw().hex()
        return dataclasses.replace(self, public_key=public_key).signed(key)

    def signed(self, key: Ed25519PrivateKey) -> bytes:
        fields = {
            name: value for name, value in dataclasses.asdict(self).items() if value is not None
        }
        payload = json.dumps(fields).encode()
        return _envelope(payload, self.signer, key.sign(_signed_bytes(payload)))

    @classmethod
    def opened(cls, data: bytes) -> "Seal":
        try:
            envelope = json.loads(data)
            payload = base64.b64decode(envelope["payload"])
            signature = base64.b64decode(envelope["signatures"][0]["sig"])
            validation.check_json_size(FILE_NAME, payload)
            seal = validation.typed(json.loads(payload), cls)
            if seal.redaction and seal.redaction.original:
                cls.opened(seal.redaction.original.encode())
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(seal.public_key))
            key.verify(signature, _signed_bytes(payload))
            # JSON and base64 can spell one value in several ways; only ours is unaltered.
            if data == _envelope(payload, seal.signer, signature):
                return seal
        except (ValueError, LookupError, TypeError, RecursionError, InvalidSignature):
            pass
        raise BundleError(f"the evidence was altered: the signature in {FILE_NAME} does not hold")


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def _envelope(payload: bytes, signer: str, signature: bytes) -> bytes:
    envelope = {
        "payloadType": PAYLOAD_TYPE,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"keyid": signer, "sig": base64.b64encode(signature).decode()}],
    }
    return json.dumps(envelope, indent=1).encode() + b"\n"
