"""The shells that the client starts around a command, bare or in its sandbox."""

import posixpath
import re

from onlooker.clients import shells
from onlooker.observed.entities import Image

# Around a command of the model's, or one that the user types.
_WRAPPER = re.compile(
    r"""(?sx) (?:shopt\ [^;]*;\ )? (?:_bgpids_file=[^\n]*\n)? [({] \s* (?:trap\ [^\n]*\ EXIT\n)?
    (?P<script>.*) [)}] [;\n]\ ? __code=\$\? [^\n]* \n? exit\ \$__code ;?"""
)
_NESTED = re.compile(r"(?i)(?:[^\s'\"\\][^\s\\]*/|/)?(?:ba|z)?sh\s+-c\s+(.+)", re.DOTALL)
_IN_QUOTES = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_WRITING = b'tee -- "$@" > /dev/null'


def acts_through(image: Image) -> bool:
    """The shell that starts bubblewrap, and what reads and writes files in the sandbox."""
    match _command_of(image):
        case (b"tee", b"--", _):
            return True
        case (b"cat", _):
            return image.argv[0] == b"/bin/cat"
        case (_, b"-c", script, b"_", *_):
            return shells.is_shell(image) and (script == _WRITING or b" exec bwrap " in script)
    return False


def _command_of(image: Image) -> tuple[bytes, ...]:
    return posixpath.basename(image.path), *image.argv[1:]


def unwrap(image: Image, client: Image) -> str | None:
    script = shells.script_of(image)
    if script and (wrapped := _WRAPPER.fullmatch(script)):
        return wrapped["script"].strip()
    return script if shells.is_marked(image, client, b"GEMINI_CLI") else None


def script_of(command: str) -> str:
    """The client runs what is inside `bash -c`, and not the command around it."""
    script = command.strip()
    for _ in range(5):
        nested = _NESTED.fullmatch(script)
        inner = nested[1] if nested else ""
        if quoted := _IN_QUOTES.fullmatch(inner):
            inner = re.sub(r'\\(["\\$])|\$\{(\w+)\}', lambda m: m[1] or f"${m[2]}", quoted[1])
        elif re.fullmatch(r"'[^']*'", inner):
            inner = inner[1:-1]
        elif not inner or re.match(r"""['"+-]|\$['"]|\d*[<>]""", inner):
            break
        script = inner.strip()
    return script
