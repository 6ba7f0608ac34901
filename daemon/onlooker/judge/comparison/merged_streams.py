"""Text as a client decodes it, and two streams as it merges them."""

import re
from collections.abc import Iterable
from typing import Literal

from onlooker.clients.claims import Undecidable

_MAX_STEPS = 2_000_000


def mended(text: str) -> str:
    """Decoders disagree on how many replacement characters a bad sequence gets."""
    return re.sub("\ufffd+", "\ufffd", text)


def encoded(text: str) -> bytes:
    """Half of a surrogate pair becomes a replacement character, as in JavaScript."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def is_subsequence(part: Iterable[object], whole: Iterable[object]) -> bool:
    rest = iter(whole)
    return all(item in rest for item in part)


def is_merge(
    text: str, one: str, other: str, part: Literal["whole", "start", "end"] = "whole"
) -> bool:
    """Whether `text` is that part of two streams, each in its own order, however they met."""
    if part == "end":
        text, one, other = text[::-1], one[::-1], other[::-1]
    if len(text) > len(one) + len(other) or (part == "whole" and len(text) < len(one + other)):
        return False
    if (one + other).startswith(text) or (other + one).startswith(text):
        return True
    pending = [(0, 0)] if one and other else []
    seen: set[tuple[int, int]] = set()
    while pending:
        i, j = state = pending.pop()
        if i + j == len(text):
            return True
        if len(seen) > _MAX_STEPS:
            raise Undecidable("its output and its errors are too alike to be told apart")
        if state not in seen:
            seen.add(state)
            pending += [(i, j + 1)] * (other[j : j + 1] == text[i + j])
            pending += [(i + 1, j)] * (one[i : i + 1] == text[i + j])
    return False
