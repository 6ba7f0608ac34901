"""Writing a bundle again without its secrets. Every event keeps its number, time and size."""

import dataclasses
import hashlib
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack

from onlooker.bundle import manifest as manifests
from onlooker.bundle import seal as seals
from onlooker.bundle.compression import Compressor
from onlooker.bundle.event_batches import Batches
from onlooker.bundle.events import Event, Task, Transfer
from onlooker.bundle.folder_or_pack import segment_path
from onlooker.bundle.frames import SEGMENTS, DiskEntry, FrameKind, link
from onlooker.bundle.reader import BundleReader
from onlooker.protocols.tls import PLAINTEXT_LOG
from onlooker.redaction.mask_plan import MaskPlan
from onlooker.redaction.secrets import Secrets
from onlooker.redaction.text_extraction import key_of

_PREAMBLE = struct.Struct("<I4x")
_KIND_AND_FLAGS = struct.Struct("<HH")
_SEGMENT_SIZE = 256 << 20


def tally(masking: MaskPlan, bundle: BundleReader) -> dict[str, int]:
    key_logs = {"TLS key logs": 1} if any(bundle.survey("keys")) else {}
    key_logs |= {"TLS secrets": len(masking.tls_secrets)} if masking.tls_secrets else {}
    return masking.secrets.counts() | Counter(masking.withheld.values()) | key_logs


def write(
    bundle: BundleReader,
    manifest: manifests.Manifest,
    masking: MaskPlan,
    statement: seals.Redaction,
    folder: Path,
) -> seals.Seal:
    """All but the seal, which is returned unsigned."""
    text = manifest.to_bytes()
    (folder / manifests.FILE_NAME).write_bytes(text)
    (folder / SEGMENTS).mkdir()
    first = head = hashlib.sha256(text).digest()
    sizes, compressor = [0], Compressor()
    for kind, body in _frames(bundle, masking):
        if sizes[-1] >= _SEGMENT_SIZE:
            sizes.append(0)
        head = link(head, kind, packed := b"".join(compressor.packed(kind, body)))
        with (folder / segment_path(len(sizes) - 1)).open("ab") as segment:
            sizes[-1] += segment.write(msgpack.packb((kind.value, packed, head)))
    return seals.Seal(first.hex(), head.hex(), sizes, "", statement)


def masked_manifest(manifest: manifests.Manifest, secrets: Secrets) -> manifests.Manifest:
    given = dataclasses.asdict(manifest.assignment)
    fields = {name: secrets.within(value) for name, value in given.items()}
    fields["argv"] = secrets.words(given["argv"])
    # A nonce that became only stars would be sighted in every mask.
    fields["nonces"] = {
        name: value
        for name, value in fields["nonces"].items()
        if value == given["nonces"].get(name) or "*msk" in value
    }
    assignment = manifests.Assignment(**fields)
    return dataclasses.replace(manifest, assignment=assignment, salt="", format=manifests.FORMAT)


def _frames(bundle: BundleReader, masking: MaskPlan) -> Iterator[tuple[FrameKind, bytes]]:
    batches, carry = masking.batches(Batches(bundle)), b""
    blobs = _Blobs(masking)
    for frame in bundle.frames:
        if frame.kind == FrameKind.EVENTS:
            data = carry + bundle.body(frame)
            records, carry = _records(data, next(batches).events, masking.secrets, bundle)
            yield frame.kind, records
        elif frame.kind == FrameKind.SURVEY:
            phase, entries = bundle.surveyed(frame)
            if phase != "keys":
                yield from ((FrameKind.BLOB, piece) for e in entries for piece in blobs.copy(e))
                survey = {"phase": phase, "entries": [blobs.entry(entry) for entry in entries]}
                yield frame.kind, msgpack.packb(survey)
            elif masking.plaintext and entries:
                entry = blobs.add(entries[0], PLAINTEXT_LOG)
                yield FrameKind.BLOB, PLAINTEXT_LOG
                yield frame.kind, msgpack.packb({"phase": phase, "entries": [entry]})
        elif frame.kind != FrameKind.BLOB:
            yield frame.kind, masking.secrets.mask(bundle.body(frame))


def _records(
    data: bytes, events: list[Event], secrets: Secrets, bundle: BundleReader
) -> tuple[bytes, bytes]:
    """The whole records in `data`, made to match `events`, and the bytes that are left over."""
    fields = bundle.manifest.records["io_record"]
    fixed = struct.calcsize("<" + "".join(form for _, form in fields))
    parts, offset = [], 0
    for event in events:
        (size,), start = _PREAMBLE.unpack_from(data, offset), offset + _PREAMBLE.size
        record, offset = data[start : start + size], (start + size + 7) & ~7
        if type(event) is Transfer:
            head = _KIND_AND_FLAGS.pack(event.kind, event.flags)
            record = head + record[len(head) : fixed] + event.data
        elif type(event) is not Task:
            record = secrets.mask(record)
        # Padding is made anew: in the ring it holds whatever was there before.
        parts += [_PREAMBLE.pack(len(record)), record, bytes(-len(record) % 8)]
    return b"".join(parts), data[offset:]


class _Blobs:
    """The kept files that remain, in their new places."""

    def __init__(self, masking: MaskPlan) -> None:
        self._masking = masking
        self._places: dict[int | None, int] = {}
        self._size = 0

    def copy(self, entry: DiskEntry) -> Iterator[bytes]:
        gone = entry.blob is None or key_of(entry).file in self._masking.withheld
        if entry.size and not gone and entry.blob not in self._places:
            self._places[entry.blob] = self._size
            for piece in self._masking.kept(entry):
                self._size += len(piece)
                yield piece

    def add(self, entry: DiskEntry, content: bytes) -> DiskEntry:
        """The entry for other content, which the caller writes next."""
        self._size += len(content)
        return entry._replace(size=len(content), blob=self._size - len(content), sha256=None)

    def entry(self, entry: DiskEntry) -> Any:
        """With no hash, which would let anyone test a guess at what was masked."""
        mask = self._masking.secrets.mask
        is_empty = entry.blob is not None and not entry.size
        return entry._replace(
            path=mask(entry.path),
            blob=0 if is_empty else self._places.get(entry.blob),
            sha256=None,
            target=entry.target and mask(entry.target),
            names=entry.names and sorted(map(mask, entry.names)),
        )
