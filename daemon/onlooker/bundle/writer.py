"""Writing a bundle: append frames, then seal."""

import contextlib
import dataclasses
import errno
import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait

import msgpack
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from onlooker.bundle import manifest as manifests
from onlooker.bundle import seal as seals
from onlooker.bundle.compression import Compressor, Pieces
from onlooker.bundle.frames import (
    FRAME_SIZE,
    SEGMENTS,
    Ending,
    FrameKind,
    Loss,
    link,
    segment_name,
)

_SEGMENT_SIZE = 256 << 20
_BACKLOG = 4 << 20
_WORTH_A_THREAD = FRAME_SIZE // 4
_RESERVE = "reserve"
_RESERVE_SIZE = 128 << 10


class BundleWriter:
    """Writes by descriptor only, so nobody can redirect it by renaming the folder."""

    def __init__(
        self,
        folder: int,
        manifest: manifests.Manifest,
        quota: int | None = None,
        on_file: Callable[[str], None] = lambda name: None,
    ) -> None:
        """`on_file` is told of the manifest, each segment and the seal, as they appear."""
        self._prepare(folder, quota, on_file)
        text = manifest.to_bytes()
        self._manifest_hash = self._head = hashlib.sha256(text).digest()
        self._write_file(manifests.FILE_NAME, text)
        # Given back at the end, so that a full disk still has room for the gap and the seal.
        self._write_file(_RESERVE, os.urandom(_RESERVE_SIZE))
        os.mkdir(SEGMENTS, 0o700, dir_fd=folder)
        self._sizes = [0]
        on_file(manifests.FILE_NAME)
        self._segment = self._begin_segment(0)

    @classmethod
    def resumed(cls, folder: int, manifest: bytes, head: bytes, sizes: list[int]) -> "BundleWriter":
        """For a bundle that a crash cut short. `sizes` say where its whole frames end."""
        writer = cls.__new__(cls)
        writer._prepare(folder, None, lambda name: None)
        writer._manifest_hash, writer._head = hashlib.sha256(manifest).digest(), head
        last = f"{SEGMENTS}/{segment_name(len(sizes) - 1)}"
        writer._sizes, writer._segment = sizes, os.open(last, os.O_WRONLY, dir_fd=folder)
        os.ftruncate(writer._segment, sizes[-1])
        with contextlib.suppress(FileNotFoundError):
            os.unlink(seals.FILE_NAME + ".new", dir_fd=folder)
        return writer

    def _prepare(self, folder: int, quota: int | None, on_file: Callable[[str], None]) -> None:
        self._folder, self._quota, self._on_file = folder, quota, on_file
        self._compressor = Compressor()
        self._thread = ThreadPoolExecutor(1)  # which starts with the first large frame

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def names(self) -> list[str]:
        segments = (f"{SEGMENTS}/{segment_name(index)}" for index in range(len(self._sizes)))
        return [manifests.FILE_NAME, *segments]

    def close(self) -> None:
        if self._segment >= 0:
            os.close(self._segment)
        self._segment = -1
        self._thread.shutdown()

    def append_events(self, records: memoryview | bytes) -> None:
        """Append whole ring records. On OSError, none of them was kept."""
        view, kind = memoryview(records), FrameKind.EVENTS
        bodies = (view[at : at + FRAME_SIZE] for at in range(0, len(view), FRAME_SIZE))
        in_haste = len(view) > _BACKLOG
        self._append(kind, (self._compressor.packed(kind, body, in_haste) for body in bodies))

    def append(self, kind: FrameKind, body: bytes) -> None:
        self._append(kind, [self._compressor.packed(kind, body)])

    def append_loss(self, loss: Loss) -> None:
        self.append(FrameKind.LOSS, msgpack.packb(dataclasses.asdict(loss)))

    def seal(self, losses: Iterable[Loss], ending: Ending, key: Ed25519PrivateKey) -> str:
        """Finish the bundle and return the head of its chain."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(_RESERVE, dir_fd=self._folder)
        self._quota = None
        for loss in losses:
            self.append_loss(loss)
        self.append(FrameKind.ENDING, msgpack.packb(dataclasses.asdict(ending)))
        self.close()
        for name in self.names:  # or a power cut could leave a seal without what it signs
            with open(os.open(name, os.O_RDONLY, dir_fd=self._folder), "rb") as file:
                os.fsync(file)
        public_key = key.public_key().public_bytes_raw().hex()
        seal = seals.Seal(self._manifest_hash.hex(), self._head.hex(), self._sizes, public_key)
        self._write_file(seals.FILE_NAME + ".new", seal.signed(key))
        folder = self._folder
        os.rename(seals.FILE_NAME + ".new", seals.FILE_NAME, src_dir_fd=folder, dst_dir_fd=folder)
        self._on_file(seals.FILE_NAME)
        return seal.head

    def _begin_segment(self, index: int) -> int:
        segment = self._create(name := f"{SEGMENTS}/{segment_name(index)}")
        self._on_file(name)
        return segment

    def _append(self, kind: FrameKind, bodies: Iterable[Pieces]) -> None:
        """A large frame is written in a thread, while the next is compressed and hashed."""
        if self._sizes[-1] >= _SEGMENT_SIZE:
            following = self._begin_segment(len(self._sizes))
            os.close(self._segment)
            self._segment = following
            self._sizes.append(0)
        head, size = self._head, self._sizes[-1]
        writes: list[Future[None]] = []
        try:
            for body in bodies:
                # As msgpack would write (kind, body, hash), but with no copy of the body.
                head, length = link(head, kind, *body), sum(map(len, body))
                start = b"\x93" + msgpack.packb(kind.value) + _bytes_header(length)
                frame = [start, *body, msgpack.packb(head)]
                position, size = size, size + sum(map(len, frame))
                self._check_quota(size)
                if writes or length >= _WORTH_A_THREAD:  # in order, since a judge may be reading
                    writes.append(self._thread.submit(_write_all, self._segment, position, *frame))
                else:
                    _write_all(self._segment, position, *frame)
            for write in writes:
                write.result()
        except OSError:
            wait(writes)
            self._compressor.begin_stream()
            os.ftruncate(self._segment, self._sizes[-1])
            raise
        self._head, self._sizes[-1] = head, size

    def _check_quota(self, last_size: int) -> None:
        if self._quota and sum(self._sizes[:-1]) + last_size > self._quota:
            raise OSError(errno.EDQUOT, f"the quota of {self._quota:,} bytes was reached")

    def _create(self, name: str) -> int:
        return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._folder)

    def _write_file(self, name: str, data: bytes) -> None:
        file = self._create(name)
        try:
            _write_all(file, 0, data)
        finally:
            os.close(file)


def _bytes_header(length: int) -> bytes:
    tag, width = (0xC4, 1) if length < 1 << 8 else (0xC5, 2) if length < 1 << 16 else (0xC6, 4)
    return bytes([tag]) + length.to_bytes(width, "big")


def _write_all(file: int, position: int, *parts: bytes | memoryview) -> None:
    done = os.pwritev(file, parts, position)
    rest = memoryview(b"".join(parts) if done < sum(map(len, parts)) else b"")
    while done < len(rest):
        done += os.pwrite(file, rest[done:], position + done)
