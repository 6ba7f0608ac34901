"""The secrets of one run, and masking them. A mask keeps the length, so nothing else moves."""

import base64
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any
from urllib.parse import quote_from_bytes

from ahocorasick_rs import BytesAhoCorasick

from onlooker.facts.nonces import spellings
from onlooker.redaction import patterns
from onlooker.redaction.dumps import dumps_in
from onlooker.redaction.patterns import Sort
from onlooker.text import lossless, raw

Span = tuple[int, int]

MAX_VALUES = 20_000
_LONGEST = 4096
_PIECE, _ENCODED_PIECE, _STRIDE = 12, 16, 4
_MAX_PIECES = 4000
_BREAK = re.compile(rb"[\r\n]+|\\{1,8}[rn]")
# Line ends and escapes stay, so that a masked log is still JSON and a masked file has its lines.
_MASKABLE = re.compile(rb'(\\{1,8}[rnt"]|\\\\|[\r\n\0])|[^\\\r\n\0]+|\\')


class Secrets:
    def __init__(self, public: Iterable[bytes] = ()) -> None:
        """`public` values are never masked, whatever their label."""
        self._public = set(public)
        self._values: dict[bytes, Sort] = {}
        self._search: BytesAhoCorasick | None = None
        self.overflowed = False
        """Whether some are masked only beside their labels, since there were too many."""

    def counts(self) -> dict[str, int]:
        return dict(Counter(self._values.values()))

    def add(self, value: bytes, sort: Sort) -> None:
        for start in range(0, len(value), _LONGEST):
            part = value[start : start + _LONGEST]
            if part in self._values or part in self._public or len(part) < patterns.SHORTEST:
                continue
            if len(self._values) >= MAX_VALUES:
                self.overflowed = True
                return
            self._values[part], self._search = sort, None

    def learn(self, data: bytes) -> None:
        for text in (data, *(dump.data for dump in dumps_in(data))):
            for start, end, sort, is_distinct in patterns.matches(text):
                if is_distinct and not text.startswith(b"H4sI", start):
                    self.add(text[start:end], sort)

    def spans(self, data: bytes) -> list[Span]:
        found = self._in_text(data)
        for dump in dumps_in(data):
            found += (row for span in self._in_text(dump.data) for row in dump.rows_of(*span))
        return merged(found)

    def _in_text(self, data: bytes) -> list[Span]:
        found = [(m.start, m.end) for m in patterns.matches(data)]
        found = [span for span in found if data[slice(*span)] not in self._public]
        return [*found, *self._known(data)]

    def mask(self, data: bytes) -> bytes:
        return masked(data, self.spans(data))

    def text(self, value: str) -> str:
        return lossless(self.mask(raw(value)))

    def within(self, value: Any) -> Any:
        """A value of JSON's sorts, with every string in it masked."""
        if isinstance(value, dict):
            return {self.within(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _known(self, data: bytes) -> Iterator[Span]:
        """Line ends are ignored, since base64 and hex tools wrap their output."""
        if not self._values:
            return
        if self._search is None:
            self._search = BytesAhoCorasick(list({_unbroken(n) for n in self._needles()} - {b""}))
        hits = self._search.find_matches_as_indexes(_unbroken(data), overlapping=True)
        breaks = [match.span() for match in _BREAK.finditer(data)] if hits else []
        removed = list(accumulate((end - start for start, end in breaks), initial=0))
        places = [start - before for (start, _), before in zip(breaks, removed, strict=False)]
        for start, end in merged((start, end) for _, start, end in hits):
            yield (
                start + removed[bisect_right(places, start)],
                end + removed[bisect_right(places, end - 1)],
            )

    def _needles(self) -> Iterator[bytes]:
        """Pieces of a credential count too, since a log may cut it and framing may split it."""
        room, public = _MAX_PIECES, b"\0".join(self._public)
        for value, sort in self._values.items():
            yield from _encodings(value, sort == "credentials" and room > 0)
            if sort == "credentials" and room > 0 and b" " not in value:
                room -= len(value) // _STRIDE
                yield from _pieces(_unbroken(value), _PIECE, 1, public)
                for piece in _pieces(value, _ENCODED_PIECE, _STRIDE, public):
                    yield from _encodings(piece, True)


def _encodings(value: bytes, rare_too: bool) -> Iterator[bytes]:
    for name, needle in set(spellings(lossless(value))):
        yield needle
        if rare_too and name == "base64":  # as in a URL, or in a manifest that holds a login file
            yield quote_from_bytes(needle, safe="").encode()
            yield from (each for name, each in spellings(needle.decode()) if name == "base64")
    for shift in range(5 * rare_too):
        whole = base64.b32encode(bytes(shift) + value)
        yield whole[-(-shift * 8 // 5) : (shift + len(value)) * 8 // 5]


def _pieces(value: bytes, size: int, stride: int, public: bytes) -> Iterator[bytes]:
    last = len(value) - size
    pieces = (value[start : start + size] for start in (*range(0, last, stride), max(last, 0)))
    return (piece for piece in pieces if len(set(piece)) > 5 and piece not in public)


def _unbroken(data: bytes) -> bytes:
    return _BREAK.sub(b"", data) if b"\\" in data else data.translate(None, b"\r\n")


def merged(spans: Iterable[Span]) -> list[Span]:
    whole: list[Span] = []
    for start, end in sorted(spans):
        if whole and start <= whole[-1][1]:
            whole[-1] = (whole[-1][0], max(end, whole[-1][1]))
        else:
            whole.append((start, end))
    return whole


def masked(data: bytes, spans: list[Span], offset: int = 0) -> bytes:
    """`data` lies at `offset` in the stream that the sorted, disjoint spans are of."""
    parts, done = [], 0
    for index in range(bisect_right(spans, offset, key=lambda span: span[1]), len(spans)):
        start, end = (max(place - offset, 0) for place in spans[index])
        if start >= len(data):
            break
        stars = _MASKABLE.sub(lambda run: run[1] or b"*" * len(run[0]), data[start:end])
        parts += [data[done:start], stars]
        done = end
    return b"".join([*parts, data[done:]]) if parts else data
