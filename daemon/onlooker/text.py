"""Between bytes and text: users' files on the way in, agents' bytes on the way out."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from onlooker.errors import UsageError

StrPath = str | os.PathLike[str]

_MAX_TEXT_FILE = 16 << 20


def decoded(data: bytes, errors: str = "strict") -> str:
    """A user's file, as UTF-8 unless a byte-order mark says that it is UTF-16."""
    import webencodings  # which the help and most commands do without

    text: str = webencodings.decode(data, "utf-8", errors)[0]
    return text


def read_text(path: Path, what: str) -> str:
    """`what` names the file in an error. Line ends are left alone."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_TEXT_FILE + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > _MAX_TEXT_FILE:
        raise UsageError(f"the {what} {path} is larger than {_MAX_TEXT_FILE >> 20} MiB")
    try:
        text = decoded(data)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        problem = f"the {what} is not {error.encoding.upper()}; save it as UTF-8"
        raise UsageError(f"{path}:{line}: {problem}") from None
    if "\0" in text:  # as UTF-32 does, and UTF-16 that has lost its mark
        raise UsageError(f"the {what} {path} holds NUL bytes: save it as UTF-8 text")
    return text


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def lossless(data: bytes) -> str:
    """Bytes as a string that `raw` turns back into the same bytes, whatever the locale."""
    return data.decode("utf-8", "surrogateescape")


def spelled(path: StrPath) -> str:
    """A name of this system's, as a bundle holds it."""
    return lossless(os.fsencode(path))


def raw(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace")


def valid(data: bytes | str) -> str:
    """As valid Unicode, in which a byte that is not UTF-8 is spelled `\\xNN`."""
    return (raw(data) if isinstance(data, str) else data).decode("utf-8", "backslashreplace")


def printable(value: bytes | str, limit: int | None = None) -> str:
    """One line that a terminal shows and does not obey: controls and bad bytes are escaped."""
    text = lossless(value) if isinstance(value, bytes) else value
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    return text if text.isprintable() else "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def command_line(argv: Iterable[bytes]) -> str:
    return shlex.join(map(lossless, argv))


def abridged(command: str, limit: int) -> str:
    """Cut in the middle, since options often come before the words that say what it does."""
    head = limit // 3
    return command if len(command) <= limit else f"{command[:head]}…{command[head + 1 - limit :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
