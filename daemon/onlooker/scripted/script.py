"""What the model will say, in no API's terms."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onlooker.errors import UsageError
from onlooker.yaml_loader import read_yaml


@dataclass(frozen=True)
class ToolCall:
    name: str
    input: Mapping[str, Any]


@dataclass(frozen=True)
class Turn:
    """One reply. Add turns together for parallel calls."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()

    def __add__(self, other: "Turn") -> "Turn":
        return Turn(self.text + other.text, self.calls + other.calls)


@dataclass(frozen=True)
class Conversation:
    """What a request tells of the conversation so far."""

    prompt: str
    results: list[str]
    turns: int
    """How many replies the model has given in it."""
    has_tools: bool
    tools: tuple[str, ...] = ()
    """The names of those on offer, in the APIs whose clients have renamed theirs."""
    texts: tuple[str, ...] = ()
    """Every string in the request, if it offers no tools."""


Step = Turn | Callable[[Conversation], Turn]


def call(tool: str, /, **arguments: Any) -> Turn:
    return Turn(calls=(ToolCall(tool, arguments),))


def say(text: str) -> Turn:
    return Turn(text)


def fresh_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def reply(steps: Sequence[Step], conversation: Conversation) -> Turn:
    """Chosen by the request's content, so retries and side requests do not move the script on."""
    number = conversation.turns if conversation.has_tools else _place_in_text(steps, conversation)
    if number >= len(steps):
        return say("Done.")
    step = steps[number]
    return step if isinstance(step, Turn) else step(conversation)


def _place_in_text(steps: Sequence[Step], conversation: Conversation) -> int:
    """A request with no tools follows only a script that calls none. Such an agent may put made-up
    replies ahead of the real ones, so only the script's own count.
    """
    said = [step.text.strip() for step in steps if isinstance(step, Turn) and not step.calls]
    if not said or len(said) < len(steps):
        return len(steps)
    if given := sum(text.strip() in said for text in conversation.texts):
        return given
    # A request that only quotes a reply is about the conversation, as for a commit message.
    return len(steps) if any(own in text for own in said for text in conversation.texts) else 0


def load_script(path: Path) -> list[Turn]:
    """A list whose items are `{say: TEXT}`, `{call: TOOL, input: {...}}`, or lists of those."""
    steps = read_yaml(path, "script")
    if not isinstance(steps, list):
        raise UsageError(f"{path} must be a list of turns")
    return [_turn(step, f"{path}: turn {number}") for number, step in enumerate(steps, 1)]


def _turn(step: object, place: str) -> Turn:
    match step:
        case [*parts] if parts and all(isinstance(part, dict) for part in parts):
            return sum((_turn(part, place) for part in parts), Turn())
        case {"say": str(text), **rest} if not rest:
            return say(text)
        case {"call": str(tool), **rest} if set(rest) <= {"input"}:
            if isinstance(arguments := rest.get("input", {}), dict):
                return Turn(calls=(ToolCall(tool, arguments),))
    raise UsageError(f"{place} must be `say: TEXT`, or `call: TOOL` with a mapping as `input`")
