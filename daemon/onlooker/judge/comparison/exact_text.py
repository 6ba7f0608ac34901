"""A text in the log against the bytes in the record.

An agent may decode with replacement characters and turn line ends into LF, as Python's text mode
does. It may cut a text, if it says where. Nothing else is forgiven.
"""

from collections.abc import Iterator, Sequence

from onlooker.clients.claims import Difference
from onlooker.judge.comparison.merged_streams import is_merge, mended
from onlooker.text import lossless, raw, with_line_feeds

Text = str | Sequence[str | None]


def readings(data: bytes) -> Iterator[str]:
    """What a program may have made of these bytes."""
    for text in dict.fromkeys([lossless(data), mended(data.decode("utf-8", "replace"))]):
        yield from dict.fromkeys([text, with_line_feeds(text), text.removeprefix("\ufeff")])


def differs(claimed: Text, data: bytes, trimmed: bool = False) -> Difference | None:
    """With `trimmed`, white space at the two ends does not count."""
    parts = [part.strip() if trimmed else part for part in _between_cuts(claimed)]
    forms = (parts, list(map(mended, parts)))
    texts = (text.strip() if trimmed else text for text in readings(data))
    if any(_is_made_of(form, text) for text in texts for form in forms):
        return None
    return Difference(raw("\u2026".join(parts)), data)


def merge_differs(claimed: Text, output: bytes, errors: bytes) -> Difference | None:
    """For two streams that the log has as one: either after the other, or as they came."""
    joints = (b"", b"\n") if output and errors else (b"",)
    joined = [joint.join(pair) for pair in ((output, errors), (errors, output)) for joint in joints]
    differences = [differs(claimed, data, trimmed=True) for data in dict.fromkeys(joined)]
    if not all(differences):
        return None
    if isinstance(claimed, str) and is_merge(claimed, lossless(output), lossless(errors)):
        return None
    return differences[0]


def _between_cuts(claimed: Text) -> list[str]:
    runs: list[list[str]] = [[]]
    for part in [claimed] if isinstance(claimed, str) else claimed:
        if part is None:
            runs.append([])
        else:
            runs[-1].append(part)
    return ["".join(run) for run in runs]


def _is_made_of(parts: list[str], text: str) -> bool:
    first, *rest = parts
    if not rest:
        return first == text
    at = len(first)
    for part in rest[:-1]:
        if (at := text.find(part, at)) < 0:
            return False
        at += len(part)
    return text.startswith(first) and text.endswith(rest[-1]) and at + len(rest[-1]) <= len(text)
