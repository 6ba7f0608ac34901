"""Code mode: the model writes JavaScript that calls the tools.

The client logs an item for most of those calls. The scripts are never run here: their strings only
tell whether the log shows what has no item, which is typed input, and a command that is
blocked or abandoned at once.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from onlooker.clients.claims import Mention
from onlooker.clients.codex.calls import CodexCall
from onlooker.protocols.json_documents import string
from onlooker.protocols.models.messages import text_of

_TOKEN = re.compile(
    r"""(?sx) //[^\n]* | /\*.*?(?:\*/|\Z)
    | "(?:[^"\\\n]|\\.)*"? | '(?:[^'\\\n]|\\.)*'? | `(?:[^`\\]|\\.)*`?"""
)
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.S)
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_SPELLED_OUT = re.compile(r"""\bexec_command\(\s*\{\s*["']?cmd["']?\s*:\s*(?=["'])""")
_ENDS_VALUE = re.compile(r"\s*[,}]")
_STATE = re.compile(r"Script (?:running with cell ID (\S+)|completed|failed|terminated)")


@dataclass
class _Cell:
    strings: set[str]
    """All of them, if it runs commands."""
    computes: bool
    """Whether it may run a command that is not one of those."""
    is_complete: bool = False


class Cells:
    def __init__(self) -> None:
        self._cells: dict[str, _Cell] = {}
        self.running: dict[str, _Cell] = {}
        """Those that go on beside later calls, by the client's id for them."""
        self.typed: str | None = None
        """Every string in the scripts that type. None until one asks for a terminal."""

    def __len__(self) -> int:
        return len(self._cells)

    def add(self, call: CodexCall) -> None:
        source = string(call.input)
        strings = [text for token in _TOKEN.findall(source) for text in _values(token)]
        uses = source.count("exec_command")
        values = (_TOKEN.match(source, start.end()) for start in _SPELLED_OUT.finditer(source))
        plain = sum(bool(value and _ENDS_VALUE.match(source, value.end())) for value in values)
        self._cells[call.id] = _Cell(set(strings if uses else ()), computes=plain < uses)
        if re.search(r"\btty\b", source):
            self.typed = self.typed or ""
        if "write_stdin" in source:
            self.typed = (self.typed or "") + "".join(strings)

    def note(self, call: CodexCall) -> None:
        """A result may say that a script goes on, or how it ended."""
        if state := _STATE.match(text_of(call.output)):
            awaited = self.running.pop(string(call.arguments.get("cell_id")), None)
            if cell := self._cells.get(call.id, awaited):
                cell.is_complete = state[0].endswith("completed")
                self.running |= {state[1]: cell} if state[1] else {}

    def mentions(self, have_items: bool) -> Iterator[Mention]:
        """A script that is cut short loses its last items."""
        for cell in self._cells.values():
            is_logged = have_items and cell.is_complete
            yield Mention(cell.strings, ("blocked", "killed") if is_logged else (), cell.computes)


def _values(token: str) -> list[str]:
    if token.startswith("/"):
        return []
    value = _ESCAPE.sub(_unescaped, token[1:-1])
    # A template may be given to String.raw.
    return [value, token[1:-1]] if token.startswith("`") and "\\" in token else [value]


def _unescaped(escape: re.Match[str]) -> str:
    if digits := escape[1] or escape[2] or escape[3]:
        return chr(min(int(digits, 16), sys.maxunicode))
    return _LETTERS.get(escape[4], escape[4])
