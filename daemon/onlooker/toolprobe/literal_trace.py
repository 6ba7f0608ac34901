"""The literal at each hop from the prompt to the report, and where its bytes first went wrong."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from rapidfuzz.distance import Postfix, Prefix

from onlooker.protocols.json_documents import mapping, parsed
from onlooker.text import raw
from onlooker.toolprobe import task
from onlooker.toolprobe.facts import AttemptFacts

State = Literal["intact", "changed", "refused", "unreached", "unseen"]
PLACES = {
    "stdin": "the client's standard input",
    "client-log": "the client's log",
    "model-request": "the request to the model",
    "model-reply": "the model's call of write_report",
    "mcp-request": "the request to the MCP server",
    "report": task.REPORT,
}
_SHOWN = 12
_IMPERSONAL = re.compile(r"(?:(?:ef bf bd|[02][0-9a-f]|3f|5c) ?)*")
"""In hex: U+FFFD, controls and punctuation."""


@dataclass(frozen=True)
class Hop:
    name: str
    state: State
    """`refused` is the first hop that never got it, and `unseen` one that could not be read."""
    offset: int | None = None
    expected: str = ""
    """In hex, the bytes from `offset` that are not there, up to a dozen."""
    found: str = ""

    def __str__(self) -> str:
        if self.state != "changed":
            return f"the literal never reached {PLACES[self.name]}"
        change = f"{self.expected or 'nothing'} became {self.found or 'nothing'}"
        return f"the literal was changed in {PLACES[self.name]}: at byte {self.offset}, {change}"

    def shareable(self) -> "Hop":
        """`$HOME` or a command may have become a path or a name, and hex does not hide that."""
        return self if _IMPERSONAL.fullmatch(self.found) else replace(self, found="other bytes")


def trace(seen: AttemptFacts) -> list[Hop]:
    literal, conversations = seen.plan.task.literal, seen.conversations
    asked = [c.input for t in conversations for reply, _ in t.replies for c in reply.calls]
    prompts = sorted(prompt for conversation in conversations for prompt in conversation.prompts)
    written = [made.call.arguments for made in seen.calls_of(task.WRITE)]
    # Code that calls a tool is not taken apart, so a call made that way is seen only at the server.
    in_code = any(isinstance(given, str) and task.WRITE in given for given in asked)
    is_hidden = not conversations and any(stream.is_unreadable for stream in seen.traffic.streams)
    witnesses = {
        "stdin": (_in_prompts([seen.driver.prompt_in(seen.input)]), seen.input, False),
        "client-log": (_in_prompts([seen.prompt or ""]), seen.log_bytes, False),
        "model-request": (_in_prompts(prompts), bytes(seen.sent_to_model), is_hidden),
        "model-reply": (_in_fields(asked), b"", is_hidden or in_code),
        "mcp-request": (_in_fields(written), seen.sent_to_server, False),
        "report": (_in_fields([parsed(seen.report or b"")]), seen.report or b"", False),
    }
    values = [value for value, _, _ in witnesses.values()]
    hops: list[Hop] = []
    for number, (name, (value, source, hidden)) in enumerate(witnesses.items()):
        if value is not None:
            hops.append(compared(name, literal, value, source))
        elif any(hop.state == "refused" for hop in hops):
            hops.append(Hop(name, "unreached"))
        elif hidden or seen.gap or any(later is not None for later in values[number:]):
            hops.append(Hop(name, "unseen"))
        else:
            hops.append(Hop(name, "refused"))
    return hops


def first_fault(hops: list[Hop]) -> Hop | None:
    return next((hop for hop in hops if hop.state in ("changed", "refused")), None)


def unmended(text: str, literal: str, source: bytes) -> bytes:
    """`source` holds `text` undecoded. Our decoders mend bad UTF-8, where a hop may not have."""
    if raw(literal[-10:]) in source:
        text = text.replace(raw(literal).decode("utf-8", "replace"), literal)
    return raw(text)


def compared(name: str, literal: str, value: str, source: bytes) -> Hop:
    expected, found = raw(literal), unmended(value, literal, source)
    if found == expected:
        return Hop(name, "intact")
    start = Prefix.similarity(expected, found)
    expected, found = expected[start:], found[start:]
    shared = Postfix.similarity(expected, found)
    lost, gained = (part[: len(part) - shared][:_SHOWN].hex(" ") for part in (expected, found))
    return Hop(name, "changed", start, lost, gained)


def _in_prompts(prompts: list[str]) -> str | None:
    return next((found for found in map(task.literal_in, prompts) if found is not None), None)


def _in_fields(documents: list[object]) -> str | None:
    values = (mapping(document).get("literal") for document in documents)
    return next((value for value in values if isinstance(value, str)), None)
