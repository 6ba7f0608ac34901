"""What Inspect does to a text on its way into the transcript."""

import base64
import contextlib
import io
import re
import tarfile

from onlooker.clients.claims import Undecidable

_MORE_LINES = re.compile(r"\n\nOutput truncated \(\d+ additional lines\)\Z")
_SHOWN_CHARACTERS, _SHOWN_LINES = 10_000, 20
_BINARY = re.compile(r"binary \(([\d.]+ [KM]?B)\)")
_CUT = re.compile(
    r"\nThe output of your call to [^\n]+ was too long to be displayed\.\n"
    r"Here is a truncated version:\n<START_TOOL_OUTPUT>\n(.*)\n<END_TOOL_OUTPUT>\n",
    re.DOTALL,
)
_COMPOSE_WARNINGS = re.compile(r'(?:time="[^"\n]*" level=warning msg=[^\n]*\n)+')


def decoded(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def shows(shown: str, text: str) -> bool:
    """A sandbox event keeps the first 20 lines of the first 10,000 characters."""
    lines, is_cut = _MORE_LINES.subn("", shown)
    if is_cut:
        head = text[:_SHOWN_CHARACTERS].splitlines()
        return len(head) > _SHOWN_LINES // 2 and "\n".join(head).startswith(lines)
    is_long = len(shown) > _SHOWN_CHARACTERS // 2 and shown.endswith("...")
    return text.startswith(shown[:-3]) if is_long else shown == text


def shows_bytes(shown: str, data: bytes) -> bool:
    """Of bytes, it keeps the size."""
    size = len(data)
    sizes = (f"{size} B", f"{size / 1024:.2f} KB", f"{size / (1 << 20):.2f} MB")
    binary = _BINARY.fullmatch(shown)
    return bool(binary and binary[1] in sizes) or shows(shown, decoded(data))


def shows_input(shown: str, data: bytes, whole: bool) -> bool:
    """Docker's sandbox sends a file's bytes in base64."""
    if whole:
        with contextlib.suppress(ValueError):
            if _BINARY.fullmatch(shown) and shows_bytes(shown, base64.b64decode(data)):
                return True
        return shows_bytes(shown, data)
    start = "\n".join(data.decode("utf-8", "ignore").splitlines())
    known = "\n".join(_MORE_LINES.sub("", shown).removesuffix("...").splitlines())
    return bool(_BINARY.fullmatch(shown)) or known.startswith(start) or start.startswith(known)


def reports(result: str, text: str) -> bool:
    """A tool's result that is too long loses its middle."""
    if result == text:
        return True
    if not (cut := _CUT.fullmatch(result)) or len(cut[1]) >= len(text):
        return False
    pairs = enumerate(zip(cut[1], text, strict=False))
    return text.endswith(cut[1][next((at for at, (a, b) in pairs if a != b), len(cut[1])) :])


def error_streams(claimed: str, errors: str, in_docker: bool) -> list[str]:
    """What Inspect may have got as standard error: compose puts its own warnings first."""
    cut = _CUT.fullmatch(claimed)
    warnings = _COMPOSE_WARNINGS.match(cut[1] if cut else claimed) if in_docker else None
    return [errors, warnings[0] + errors] if warnings else [errors]


def unpacked(archive: bytes) -> bytes:
    """Docker's sandbox reads a file through tar."""
    with (
        contextlib.suppress(tarfile.TarError, ValueError, OSError),
        tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as files,
    ):
        member = files.next()
        is_plain = member and member.isreg() and member.size <= len(archive)
        if member and is_plain and (file := files.extractfile(member)):
            return file.read()
    raise Undecidable("the file did not come as an archive")
