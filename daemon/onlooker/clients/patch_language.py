"""The `*** Begin Patch` language that OpenAI's models write."""

from dataclasses import dataclass, field
from typing import Literal

_HEADS: dict[str, Literal["add", "delete", "update"]] = {
    "*** Add File:": "add",
    "*** Delete File:": "delete",
    "*** Update File:": "update",
}


@dataclass
class Chunk:
    context: str = ""
    """A line that comes before it."""
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    at_end: bool = False


@dataclass
class Section:
    """What a patch does to one file. An added file's lines are the `new` of its one chunk."""

    kind: Literal["add", "delete", "update"]
    path: str
    moved_to: str = ""
    chunks: list[Chunk] = field(default_factory=list)


def sections(patch: str) -> list[Section]:
    found: list[Section] = []
    for line in patch.partition("*** Begin Patch")[2].split("\n"):
        head = next((head for head in _HEADS if line.startswith(head)), None)
        if line.strip() == "*** End Patch":
            break
        if head:
            found.append(Section(_HEADS[head], line.removeprefix(head).strip()))
        elif found:
            _extend(found[-1], line)
    return found


def _extend(section: Section, line: str) -> None:
    if line.startswith("*** Move to:"):
        section.moved_to = line.partition(":")[2].strip()
    elif line.startswith("@@"):
        section.chunks.append(Chunk(line[2:].strip()))
    elif line == "*** End of File" and section.chunks:
        section.chunks[-1].at_end = True
    elif line[:1] in (" ", "-", "+"):
        section.chunks = section.chunks or [Chunk()]
        section.chunks[-1].old += [line[1:]] * (line[0] != "+")
        section.chunks[-1].new += [line[1:]] * (line[0] != "-")
