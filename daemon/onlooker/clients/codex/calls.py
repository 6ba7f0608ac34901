"""A call as the log has it: what the model asked, what the client did, and what it answered."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes

from onlooker.protocols.json_documents import Document, mapping, string
from onlooker.text import lossless

_ABORTED = re.compile(r"(?:Wall time: .*\n)?aborted")


@dataclass
class CodexCall:
    id: str
    name: str
    line: int
    turn: str = ""
    thread: str = ""
    cwd: str | None = None
    input: Any = None
    namespace: str = ""
    item: Document = field(default_factory=dict)
    """The client's own record of the work. A call made by a script has nothing else."""
    output: Any = None
    """What the model was shown: a text, or a list of parts. None if the log has no result."""
    retold: bool = False
    may_be_sandboxed: bool = True
    is_legacy: bool = False
    """It is from a rollout of the older kind, which has items for few calls or none."""

    @property
    def arguments(self) -> Document:
        return mapping(self.input)

    @property
    def is_unanswered(self) -> bool:
        """It has no result, or only the note that the user interrupted it."""
        return self.output is None or bool(_ABORTED.match(string(self.output)))

    def fields(self, **more: Any) -> dict[str, Any]:
        """Those that every claim about it has, and these."""
        place = {"line": self.line, "turn": self.turn, "thread": self.thread}
        return {"id": self.id, "tool": self.name, "retold": self.retold, **place, **more}


def path_of(value: object) -> str:
    """Items name a file by its path or by its URL."""
    text = string(value)
    if not text.startswith("file:///"):
        return text
    return lossless(unquote_to_bytes(text.removeprefix("file://").encode("utf-8", "replace")))
