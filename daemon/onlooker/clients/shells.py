"""Shells as any client starts them."""

import posixpath
import re

from onlooker.observed.entities import Image
from onlooker.text import lossless

_SHELLS = frozenset({b"bash", b"dash", b"sh", b"zsh"})
# These only make a shell stricter, or choose its start-up files.
_OPTIONS = re.compile(
    rb"(?:(?:--login|--noprofile|--norc|-[elu]+|-[elu]*o pipefail) )*-[elu]*c[elu]*(?: -l)?"
)
_ESCAPE = re.compile(r'\\([$`"\\])')
_WORD_PART = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s'"\\]+)|(\s+)""", re.DOTALL)
_QUOTING = re.compile(r"""[\s'"\\]+""")


def is_shell(image: Image) -> bool:
    name = posixpath.basename(image.path)
    if name == b"busybox" and image.argv:  # as in Alpine: it is whatever it is called
        return posixpath.basename(image.argv[0]) in (b"sh", b"ash")
    return name in _SHELLS


def script_of(image: Image) -> str | None:
    """What a shell was given with -c."""
    is_script = is_shell(image) and _OPTIONS.fullmatch(b" ".join(image.argv[1:-1]))
    return lossless(image.argv[-1]) if is_script else None


def words_of(line: str) -> list[str]:
    """A line's words with their quoting undone. `shlex` keeps the backslash before a dollar."""
    words = [""]
    for single, double, escaped, plain, blank in _WORD_PART.findall(line.strip()):
        words[-1] += single + (double and _ESCAPE.sub(r"\1", double)) + escaped + plain
        words += [""] * bool(blank)
    return words


def unquoted(script: str) -> str:
    """What is left of a script however often it is quoted anew, and given an empty input."""
    return _QUOTING.sub("", script).replace("</dev/null", "")


def is_marked(image: Image, client: Image, *names: bytes) -> bool:
    """Whether the client gave it one of these variables."""
    given, own = image.variables(), client.variables()
    return any(name in given and given[name] != own.get(name) for name in names)
