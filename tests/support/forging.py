"""Bundles that no recorder made: whatever they hold, their seal is valid and trusted."""

import hashlib
import json
import struct

import msgpack
from zstandard import compress

from onlooker.bundle import host_key
from onlooker.bundle.frames import link
from onlooker.bundle.layout import FILE_ID, RECORDS, Flag, Kind
from onlooker.bundle.seal import Seal
from tests.support.stage import TESTS

HONEST, LYING = (TESTS / "fixtures/format-1" / name for name in ("honest", "lying"))


def manifest(**changes):
    fields = json.loads((HONEST / "manifest.json").read_text())
    fields["assignment"] |= {"workspace": "/work", "cwd": "/work", "client": "none"}
    return json.dumps(fields | {"started": 0} | changes).encode()


class Packed(bytes):
    """A body as it is stored."""


def forge(folder, frames=(), text=None):
    """Each frame is a kind and its body, as bytes or as a value."""
    text = text or manifest()
    head, segment, packed = hashlib.sha256(text).digest(), b"", {}
    for kind, value in frames:
        body = value if isinstance(value, bytes) else msgpack.packb(value)
        packed[body] = body if type(body) is Packed else packed.get(body) or compress(body)
        head = link(head, kind, packed[body])
        segment += msgpack.packb((kind, packed[body], head))
    key = host_key.signing_key()
    public = key.public_key().public_bytes_raw().hex()
    seal = Seal(hashlib.sha256(text).hexdigest(), head.hex(), [len(segment)], public)
    (folder / "segments").mkdir(parents=True)
    (folder / "segments/000000.seg").write_bytes(segment)
    (folder / "manifest.json").write_bytes(text)
    (folder / "seal.json").write_bytes(seal.signed(key))
    return folder


def record(layout, tail=b"", **values):
    values = {"pid": 7, "tid": 7} | values
    fields = (
        struct.pack(f"<{form}", values.get(name, b"" if "s" in form else 0))
        for name, form in RECORDS[layout]
    )
    body = b"".join(fields) + tail
    return struct.pack("<I4x", len(body)) + body + bytes(-len(body) % 8)


def new_file(inode, path, data, position=0, **header):
    file = FILE_ID.pack(1, 1, inode)
    opening = {"kind": Kind.OPEN, "flags": Flag.CREATED, "mode": 0o100644, "open_flags": 1, "fd": 3}
    writing = {"kind": Kind.WRITE, "result": len(data), "length": len(data), "position": position}
    return record("file_record", path + b"\0", file=file, **opening, **header) + record(
        "io_record", data, file=file, **writing, **header
    )
