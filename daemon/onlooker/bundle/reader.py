"""Opening a bundle: check the chain and the seal, and index the frames. It may be hostile."""

import bisect
import contextlib
import hashlib
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgpack
import zstandard

from onlooker.bundle import compression, validation
from onlooker.bundle import manifest as manifests
from onlooker.bundle import seal as seals
from onlooker.bundle.folder_or_pack import Member, members, segment_path
from onlooker.bundle.frames import (
    DIGEST_SIZE,
    MAX_FRAME,
    DiskEntry,
    Ending,
    FrameKind,
    Loss,
    Phase,
    link,
)
from onlooker.errors import BundleError
from onlooker.progress import Progress, silent

_MAX_SIZES = {manifests.FILE_NAME: 128 << 20, seals.FILE_NAME: 16 << 20}
_MAX_NOTE = 1 << 20
_CACHED_STREAMS = 2
_FREE_INFLATION = 2 << 30
_RATIO = 8192
"""Writes of zeros, which shrink most, come to less than half of this."""
_DENSITY = 4
"""Records to a compressed byte. Each real one has its own times, which take more than a byte."""

Shape = TypeVar("Shape")


class Frame(NamedTuple):
    kind: FrameKind
    segment: Member
    offset: int
    packed_size: int
    size: int
    stream: "_Stream | None" = None
    part: int = 0
    """Its place in that stream."""

    def packed(self) -> bytes:
        return self.segment.read(self.offset, self.packed_size)

    def check_density(self, records: int) -> None:
        if records > _DENSITY * self.packed_size:
            raise _bomb(
                f"{self.segment.name} has {records:,} records in {self.packed_size:,} bytes"
            )


class _Stream:
    """Frames that are compressed together."""

    def __init__(self) -> None:
        self.parts: list[Frame] = []
        self.size = 0

    def add(self, frame: Frame) -> Frame:
        self.size += frame.size
        is_full = self.size > compression.STREAM_SIZE or len(self.parts) == compression.STREAM_PARTS
        if is_full or frame.size > compression.PART_SIZE:
            raise BundleError(f"{frame.segment.name} has an oversized stream")
        self.parts.append(frame._replace(stream=self, part=len(self.parts)))
        return self.parts[-1]


class BundleReader:
    """A checked bundle, as a folder or a pack. One that a crash cut short has no seal, and ends at
    a whole frame.
    """

    def __init__(self, path: Path, progress: Progress = silent) -> None:
        self.path, self._progress = path, progress
        self.frames: list[Frame] = []
        self.members: list[Member] = []
        """The files that count as evidence."""
        self._room = _FREE_INFLATION
        self._stream: _Stream | None = None
        self._inflater = lru_cache(_CACHED_STREAMS)(lambda stream: compression.StreamInflater())
        self._inflating = threading.Lock()
        try:
            self._load()
        except OSError as error:
            raise BundleError(f"cannot read {error.filename or path}: {error.strerror}") from None
        endings = self._of_kind(FrameKind.ENDING)
        self.ending = self.note(endings[-1], Ending) if endings else None
        self._blobs = self._of_kind(FrameKind.BLOB)
        self._blob_starts = [0]
        for frame in self._blobs:
            self._blob_starts.append(self._blob_starts[-1] + frame.size)
        self._blob_body = lru_cache(maxsize=4)(self.body)

    def _load(self) -> None:
        found = self._members()
        text = self._small_file(found[manifests.FILE_NAME])
        self.head = hashlib.sha256(text).digest()
        """The last hash of the chain, which names the evidence."""
        self.seal: seals.Seal | None = None
        self.envelope = b""
        """The seal as it is stored."""
        if seals.FILE_NAME in found:
            self.envelope = self._small_file(found[seals.FILE_NAME])
            self.seal = seals.Seal.opened(self.envelope)
            if self.seal.manifest != self.head.hex():
                raise _altered(f"{manifests.FILE_NAME} is not the one that was sealed")
        self.manifest = manifests.Manifest.from_bytes(text)

        sizes: list[int] = []
        while segment := found.get(segment_path(len(sizes))):
            self._progress(
                "checking the seal", len(sizes), len(self.seal.segments) if self.seal else 0
            )
            sizes.append(segment.size)
            self.members.append(segment)
            if (whole := self._index(segment)) != segment.size:
                if self.seal:
                    raise _altered(f"{segment.name} is damaged at byte {whole}")
                break
        as_sealed = self.seal and (sizes, self.head.hex()) == (self.seal.segments, self.seal.head)
        if self.seal and not (as_sealed and len(found) == len(self.members)):
            raise _altered("the segments are not the ones that were sealed")

    def _members(self) -> dict[str, Member]:
        return members(self.path)

    def _small_file(self, member: Member) -> bytes:
        if member.size > (limit := _MAX_SIZES[member.name]):
            raise BundleError(f"{member.name} is larger than {limit >> 20} MiB")
        self.members.append(member)
        validation.check_json_size(member.name, text := member.read(0, limit))
        return text

    def _index(self, segment: Member) -> int:
        """Follow the chain through a segment. Returns where its whole frames end."""
        whole = 0
        frames = msgpack.Unpacker(max_buffer_size=2 * MAX_FRAME, max_array_len=3, max_map_len=0)
        damage = (ValueError, TypeError, msgpack.UnpackException, zstandard.ZstdError)
        with contextlib.suppress(*damage):
            for piece in segment.pieces():
                frames.feed(piece)
                for kind, packed, digest in frames:
                    following = link(self.head, FrameKind(kind), packed)
                    if digest != following:
                        raise _altered(f"{segment.name} breaks the chain at {whole}")
                    size = compression.stated_size(packed)
                    self._admit(segment, len(packed), size)
                    offset = frames.tell() - DIGEST_SIZE - len(packed)
                    frame = Frame(FrameKind(kind), segment, offset, len(packed), size)
                    if compression.is_part(packed):
                        frame = self._stream_of(packed).add(frame)
                    self.head, whole = following, frames.tell()
                    self.frames.append(frame)
        return whole

    def _stream_of(self, part: bytes) -> _Stream:
        if self._stream is None or compression.begins_stream(part):
            self._stream = _Stream()
        return self._stream

    def _admit(self, segment: Member, packed_size: int, size: int) -> None:
        if not 0 <= size <= MAX_FRAME:
            raise BundleError(f"{segment.name} has an oversized frame")
        self._room += packed_size * _RATIO - size
        if self._room < 0:
            raise _bomb(f"{segment.name} inflates to more than {_RATIO:,} times its size")

    def body(self, frame: Frame) -> bytes:
        try:
            if frame.stream is None:
                return zstandard.decompress(frame.packed())
            with self._inflating:
                inflater = self._inflater(frame.stream)
                for part in frame.stream.parts[len(inflater.bodies) : frame.part + 1]:
                    inflater.add(part.packed())
                return inflater.bodies[frame.part]
        except (OSError, zstandard.ZstdError) as error:
            self._inflater.cache_clear()
            raise BundleError(f"cannot read a frame of {frame.segment.name}: {error}") from None

    def loss(self, frame: Frame) -> Loss:
        return self.note(frame, Loss)

    def survey(self, phase: Phase) -> Iterator[DiskEntry]:
        for frame in self._of_kind(FrameKind.SURVEY):
            found, entries = self.surveyed(frame)
            if found == phase:
                yield from entries

    def surveyed(self, frame: Frame) -> tuple[Phase, list[DiskEntry]]:
        survey = self._unpacked(frame)
        try:
            phase, entries = survey["phase"], validation.typed(survey["entries"], list[DiskEntry])
        except (LookupError, TypeError, ValueError):
            raise _malformed(frame) from None
        frame.check_density(len(entries))
        return phase, entries

    def blob(self, start: int, size: int) -> Iterator[bytes]:
        """Part of the content that surveys kept."""
        index = bisect.bisect_right(self._blob_starts, start) - 1
        while size > 0 and index < len(self._blobs):
            skip = start - self._blob_starts[index]
            piece = self._blob_body(self._blobs[index])[skip : skip + size]
            yield piece
            start, size, index = start + len(piece), size - len(piece), index + 1

    def key_log(self) -> bytes:
        """The TLS secrets that the run's programs logged."""
        logs = (self.blob(e.blob, e.size) for e in self.survey("keys") if e.blob is not None)
        return b"".join(piece for log in logs for piece in log)

    def _of_kind(self, kind: FrameKind) -> list[Frame]:
        return [frame for frame in self.frames if frame.kind == kind]

    def note(self, frame: Frame, shape: type[Shape]) -> Shape:
        """What a loss, a mark or an ending holds."""
        with contextlib.suppress(ValueError):
            if frame.size <= _MAX_NOTE:
                return validation.typed(self._unpacked(frame), shape)
        raise _malformed(frame)

    def _unpacked(self, frame: Frame) -> Any:
        if frame.size > max(_MAX_NOTE, 256 * frame.packed_size):
            raise _bomb(f"a {frame.kind} frame of {frame.segment.name} inflates too far")
        try:
            return msgpack.unpackb(self.body(frame))
        except (ValueError, TypeError, msgpack.UnpackException):
            raise _malformed(frame) from None


def _altered(detail: str) -> BundleError:
    return BundleError(f"the evidence was altered: {detail}")


def _malformed(frame: Frame) -> BundleError:
    return BundleError(f"{frame.segment.name} has a malformed {frame.kind} frame")


def _bomb(detail: str) -> BundleError:
    return BundleError(f"the bundle is refused as a decompression bomb: {detail}")
