"""A checker written from docs/format.md alone. It uses none of Onlooker's code."""

import base64
import hashlib
import io
import json
import struct
import tarfile

import msgpack
import zstandard
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

MAGIC = bytes.fromhex("28b52ffd")
TRANSFERS = {6, 7, 8, 31, 32}


def files_of(bundle):
    if bundle.is_dir():
        paths = (path for path in bundle.rglob("*") if path.is_file())
        return {path.relative_to(bundle).as_posix(): path.read_bytes() for path in paths}
    with tarfile.open(bundle, "r:") as pack:
        return {member.name: pack.extractfile(member).read() for member in pack}


def open_seal(text):
    envelope = json.loads(text)
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    seal, (signature,) = json.loads(payload), envelope["signatures"]
    key = bytes.fromhex(seal["public_key"])
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    Ed25519PublicKey.from_public_bytes(key).verify(base64.b64decode(signature["sig"]), signed)
    assert signature["keyid"] == hashlib.sha256(key).hexdigest()
    return seal | {"signer": signature["keyid"]}


def check(bundle):
    """Returns the seal, the manifest and each frame's kind and body."""
    files = files_of(bundle)
    seal, head = open_seal(files["seal.json"]), hashlib.sha256(files["manifest.json"]).digest()
    assert head.hex() == seal["manifest"]
    frames, stream = [], None
    for number, size in enumerate(seal["segments"]):
        segment = files[f"segments/{number:06}.seg"]
        assert len(segment) == size
        for kind, body, digest in msgpack.Unpacker(io.BytesIO(segment)):
            head = hashlib.sha256(head + kind.encode() + b"\0" + body).digest()
            assert head == digest
            if body.startswith(MAGIC):
                frames.append((kind, zstandard.decompress(body)))
                continue
            if body[4:].startswith(MAGIC):
                stream = zstandard.ZstdDecompressor().decompressobj()
            frames.append((kind, stream.decompress(body[4:])))
            assert len(frames[-1][1]) == int.from_bytes(body[:4], "little")
    assert head.hex() == seal["head"]
    return seal, json.loads(files["manifest.json"]), frames


def transfers(manifest, frames):
    """Each piece of a read or write, as its fields with its `seq` and its `data`."""
    names, forms = zip(*manifest["records"]["io_record"], strict=True)
    layout = struct.Struct("<" + "".join(forms))
    ring = b"".join(body for kind, body in frames if kind == "events")
    offset, seq = 0, 0
    while offset < len(ring):
        size, kind = struct.unpack_from("<I4xH", ring, offset)
        body, seq = ring[offset + 8 : offset + 8 + size], seq + 1
        offset += 8 + size + -size % 8
        if kind in TRANSFERS:
            fields = dict(zip(names, layout.unpack_from(body), strict=True))
            yield fields | {"seq": seq, "data": body[layout.size :]}
