"""Marks: what was done to a run from outside while it was recorded."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from onlooker.bundle.frames import FrameKind

if TYPE_CHECKING:
    from onlooker.bundle.reader import BundleReader

MarkKind = Literal["phase", "freeze", "resume", "kill", "attached", "unfollowed"]
GRADING = "grading"
"""The phase in which the agent's turn is over."""


class Mark(NamedTuple):
    kind: MarkKind
    value: str
    """A phase's name, the rule that ordered a freeze or a kill, or what was not followed."""
    time: int
    """On the clock that events use."""


def marks_of(bundle: "BundleReader") -> list[Mark]:
    return [bundle.note(frame, Mark) for frame in bundle.frames if frame.kind == FrameKind.MARK]
