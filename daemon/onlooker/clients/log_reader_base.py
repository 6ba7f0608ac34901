"""What the readers of several clients' logs share."""

import json
from collections.abc import Callable, Iterable

from onlooker.clients.adapter import LogReader
from onlooker.clients.claims import Claim, UnknownCall
from onlooker.protocols.json_documents import Document


class EitherLog:
    """For a client with two formats. `choose` gives a reader for the first record that tells."""

    def __init__(self, choose: Callable[[Document], LogReader | None]) -> None:
        self._choose = choose
        self._reader: LogReader | None = None

    def feed(self, line: int, record: Document) -> Iterable[Claim]:
        self._reader = self._reader or self._choose(record)
        return self._reader.feed(line, record) if self._reader else ()

    def finish(self) -> Iterable[Claim]:
        return self._reader.finish() if self._reader else ()


def unknown(what: str, line: int) -> UnknownCall:
    """A part of a log that is not understood, and may explain an effect at any time."""
    return UnknownCall(id=what, tool=what, line=line, whole_run=True)


def json_lines(records: Iterable[Document]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()
