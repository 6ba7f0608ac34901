"""What was said to a model and by it, in no API's terms."""

import contextlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onlooker.protocols.json_documents import mappings, parse, string


class SentResult(NamedTuple):
    text: str
    failed: bool = False


@dataclass(frozen=True)
class AskedCall:
    id: str
    name: str
    input: Any
    """The text itself, if it is not JSON."""
    spelling: str = field(default="", compare=False)
    """The input as the model wrote it, where the API sends it as text."""


@dataclass
class ModelRequest:
    model: str
    prompts: list[str] = field(default_factory=list)
    """The user's turns."""
    results: dict[str, SentResult] = field(default_factory=dict)
    """By the id of their call."""


@dataclass
class ModelReply:
    id: str = ""
    model: str = ""
    text: str = ""
    calls: list[AskedCall] = field(default_factory=list)


def text_of(content: object) -> str:
    """A string, or the text among a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(string(part["text"]) for part in mappings(content) if "text" in part)


def arguments_of(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return parse(text.encode("utf-8", "backslashreplace") or b"{}")
    return text
