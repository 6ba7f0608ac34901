"""Terminus types into a terminal, and shows its model the screen once for each step."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from onlooker.clients.claims import Keystrokes
from onlooker.protocols.json_documents import Document, mapping

NAME = "terminus"
_HEADING = re.compile(r"(?m)^(?:New Terminal Output|Current Terminal Screen):\n")
_QUESTION = re.compile(r"\n\nAre you sure you want to mark the task as complete\?[^\n]*\Z")
# A text may be cut twice, which leaves a part of the first notice in the lines beside the second.
_CUT = re.compile(r"[^\n]*\n\[\.\.\. output limited to \d+ bytes[^\n]*\n[^\n]*")


def keys_of(call: Document) -> str | None:
    keys = mapping(call.get("arguments")).get("keystrokes")
    return keys if isinstance(keys, str) else None


def keystrokes(
    calls: Sequence[Document], results: Sequence[str], line: int
) -> Iterator[Keystrokes]:
    """The screen goes with the step's last keys. A step may also only wait, and look again."""
    typed = [
        Keystrokes(id=f"{line}.{number}", tool="keystrokes", line=line, script=keys)
        for number, call in enumerate(calls)
        if (keys := keys_of(call)) is not None
    ]
    screen = next(filter(None, map(_screen, results)), None)
    if screen and not typed:
        typed = [Keystrokes(id=f"{line}.screen", tool="screen", line=line, script="")]
    doubt = "" if screen else "its result is not worded as a screen"
    yield from typed[:-1]
    yield from (replace(last, screen=screen, doubt=doubt) for last in typed[-1:])


def _screen(result: str) -> tuple[str, ...]:
    heading = _HEADING.search(result)
    return tuple(_CUT.split(_QUESTION.sub("", result[heading.end() :]))) if heading else ()
