"""The frames of a segment, and what those other than events hold."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from onlooker.bundle.validation import Finite, Unsigned

SEGMENTS = "segments"
FRAME_SIZE = 1 << 20
"""The most ring or file bytes in a frame. A record may continue in the next frame."""
MAX_FRAME = 16 << 20
DIGEST_SIZE = 34  # as msgpack writes 32 bytes


class FrameKind(StrEnum):
    EVENTS = "events"
    LOSS = "loss"
    BLOB = "blob"
    SURVEY = "survey"
    ENDING = "ending"
    MARK = "mark"


def segment_name(index: int) -> str:
    return f"{index:06}.seg"


def link(previous: bytes, kind: str, *body: bytes | memoryview) -> bytes:
    """The next hash of the chain, which starts from the SHA-256 of the manifest."""
    digest = hashlib.sha256(previous + kind.encode() + b"\0")
    for part in body:
        digest.update(part)
    return digest.digest()


@dataclass(frozen=True)
class Loss:
    """Events that happened between two times and are not in the record."""

    reason: str
    count: int
    since: int
    until: int


class DiskEntry(NamedTuple):
    """Something that the caller found on the disk."""

    path: bytes
    mode: Annotated[int, Meta(ge=0, lt=1 << 16)]
    size: Unsigned
    inode: Unsigned
    device: Unsigned
    """Numbered as the kernel does it inside, which is how events give it."""
    blob: Unsigned | None = None
    """Where its content starts in the concatenated blob frames, if it was kept."""
    sha256: bytes | None = None
    target: bytes | None = None
    """Of a symbolic link."""
    names: list[bytes] | None = None
    """In a folder that changed."""


Phase = Literal["before", "after", "log", "store", "keys", "check", "index"]
"""Of a survey: the workspace before and after the run, a named log, an extract of a client's store
or install, the proxy's key log, the results of the task's check, or git's index before the run."""


Stopper = Literal["timeout", "signal", "request", "rule"]


@dataclass(frozen=True)
class Ending:
    time: int
    stopped_by: Stopper | None = None
    killed: list[int] = field(default_factory=list)
    """Processes that the recorder ended after the grace period."""
    surveyed: bool = False
    """Whether the caller finished its look at the workspace."""
    freezes: int = 0
    frozen_seconds: Finite = 0.0
    status: int | None = None
    """The command's exit code, or minus its signal, as the caller saw it."""
    usage: dict[str, Any] | None = None
    """Of a caged run: the fields of `CageUsage`."""
    unprobed: list[tuple[int, str]] = field(default_factory=list)
    """Why TLS got no probes: in the process with that pid, or with 0 in the whole run."""
