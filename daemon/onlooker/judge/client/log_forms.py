"""A log that the user names may have been through an editor, a shell on Windows, or `jq`."""

import json
import re

from onlooker.protocols.json_documents import parsed

_SPACE = re.compile(r"\s*")


def as_utf8(log: bytes) -> bytes:
    """With LF for line ends. JSON has no bare CR, and starts in ASCII, so nothing is guessed."""
    encoding = json.detect_encoding(log)
    if not encoding.startswith("utf-8"):
        log = log.decode(encoding, "replace").encode()
    return log if b"\n" in log else log.replace(b"\r", b"\n")


def a_record_a_line(log: bytes) -> bytes:
    """For an array of records, or for records that are indented. Any other log stays as it is.

    A finding's line is then the record's number.
    """
    first = log.removeprefix(b"\xef\xbb\xbf").lstrip().partition(b"\n")[0].strip()
    if first != b"{" and not first.startswith(b"["):
        return log
    text, decoder, records = log.decode("utf-8-sig", "replace"), json.JSONDecoder(), []
    try:
        at = _past_space(text, 0)
        while at < len(text):
            value, at = decoder.raw_decode(text, at)
            records += value if isinstance(value, list) else [value]
            at = _past_space(text, at)
        lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
        return "".join(lines).encode()
    except (ValueError, RecursionError):
        return log


def _past_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def why_unread(log: bytes) -> str:
    """Why no adapter took it for its own."""
    text = a_record_a_line(as_utf8(log)).removeprefix(b"\xef\xbb\xbf")
    first = text.lstrip().partition(b"\n")[0]
    if not first:
        return "the log is empty"
    if parsed(first) is None:
        number = text.count(b"\n", 0, len(text) - len(text.lstrip())) + 1
        return f"line {number} of the log is not JSON"
    return "the log is of no known client's shape (--client names one)"
