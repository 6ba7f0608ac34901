"""The settings that a client found when it started: the commands and the peers that they name."""

import contextlib
import re
import tomllib
from collections.abc import Iterable, Iterator

from onlooker.clients.shells import script_of, unquoted
from onlooker.observed.entities import Image
from onlooker.protocols.json_documents import is_too_deep, parsed
from onlooker.text import lossless

_STRING = rb'("(?:[^"\\]|\\.)*"?)'
_COMMENT = re.compile(_STRING + rb"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + rb"|,(?=\s*[\]}])", re.DOTALL)
_HOLDS_A_COMMAND = re.compile(r"(?i)command|helper|notify|refresh|export")
_VARIABLE = re.compile(r"\$\{?\w+\}?")
_URL = re.compile(rb"(?:https?|wss?)://[^\s'\"\\,]{1,2000}")


def urls_in(texts: Iterable[bytes]) -> list[bytes]:
    return [url for text in texts for url in _URL.findall(text)]


class ConfiguredCommands:
    """Hooks, notifiers, formatters and the like, whatever each client calls them."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        self._commands = {command for text in texts for command in _commands(_document(text))}

    def include(self, image: Image) -> bool:
        """A client may fill in variables, and add arguments to a command that is a list."""
        words = [lossless(word) for word in image.argv]
        # A script's interpreter comes before its own name.
        lines = [script_of(image) or "", *("".join(words[start:]) for start in range(3))]
        return any(
            _fits(pieces, unquoted(line), is_open)
            for pieces, is_open in self._commands
            for line in lines
        )


def _fits(pieces: tuple[str, ...], line: str, is_open: bool) -> bool:
    """`pieces` are what stands between a command's variables."""
    at = line.find(pieces[0])
    if at < 0 or (at and line[at - 1] != "/"):
        return False
    for piece in pieces:
        if (at := line.find(piece, at)) < 0:
            return False
        at += len(piece)
    return is_open or line.endswith(pieces[-1])


def _document(text: bytes) -> object:
    """JSON as people write it, with comments and trailing commas, or else TOML."""
    document = parsed(_LAST_COMMA.sub(rb"\1", _COMMENT.sub(rb"\1", text)))
    if document is None:
        with contextlib.suppress(ValueError, RecursionError):
            document = tomllib.loads(text.decode("utf-8-sig"))
    return None if is_too_deep(document) else document


def _commands(value: object, key: str = "") -> Iterator[tuple[tuple[str, ...], bool]]:
    words = value if isinstance(value, list) else [value]
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _commands(inner, name)
    elif all(isinstance(word, str) for word in words):
        pieces = tuple(map(unquoted, _VARIABLE.split(" ".join(map(str, words)))))
        if _HOLDS_A_COMMAND.search(key) and any(pieces):
            yield pieces, isinstance(value, list)
    elif isinstance(value, list):
        for inner in value:
            yield from _commands(inner, key)
