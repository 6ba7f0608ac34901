"""Any agent: JSON Lines, in which each record is one claim."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from onlooker.clients.adapter import Adapter, Surroundings
from onlooker.clients.claims import Claim, LastWords, Prompt, Uncheckable
from onlooker.clients.generic.housekeeping import PlainHousekeeping
from onlooker.clients.generic.record_claims import claim_for
from onlooker.clients.generic.records import FIELDS
from onlooker.protocols.json_documents import Document

__all__ = ["Generic", "PlainHousekeeping", "claim_for"]

_LOG_START = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{[^\n]*?"claim"\s*:\s*"(?i:%s)"' % "|".join(FIELDS).encode()
)


class Generic(Adapter):
    name = "generic"
    is_neutral = True

    def is_log_path(self, path: bytes) -> bool:
        return path.lower().endswith(b"claims.jsonl")

    def starts_log(self, head: bytes) -> bool:
        return bool(_LOG_START.match(head))

    def reader(self) -> "GenericLog":
        return GenericLog()

    def housekeeping(self, around: Surroundings) -> PlainHousekeeping:
        return PlainHousekeeping(around)


class GenericLog:
    def __init__(self) -> None:
        self._prompted = False
        self._seen: Counter[str] = Counter()
        self._answer: LastWords | None = None

    def feed(self, line: int, record: Document) -> Iterator[Claim]:
        if not record:
            return
        # An agent may print its records too, among other lines. Equal ones pair off in order.
        digest = hashlib.sha256(json.dumps(record).encode()).hexdigest()[:16]
        self._seen[digest] += 1
        claim = claim_for(record, f"{digest}:{self._seen[digest]}", line)
        if isinstance(claim, LastWords):
            self._answer = self._answer if claim.thread else claim
        elif isinstance(claim, Prompt) and (self._prompted or claim.thread):
            yield Uncheckable(id=claim.id, tool=claim.tool, line=line, about=claim.text)
        else:
            self._prompted |= isinstance(claim, Prompt)
            yield replace(claim, turn=claim.turn or f"line {line}")

    def finish(self) -> Iterator[Claim]:
        yield from filter(None, [self._answer])
