"""Inspect AI: one sample's transcript, as `onlooker.integrations.inspect_ai` puts it in a bundle.

Inspect is outside the record. Each of its commands comes in as a child of the run's opener.
"""

import re
from collections.abc import Iterable

from onlooker.clients.adapter import Adapter, Housekeeping, Surroundings
from onlooker.clients.claims import Claim
from onlooker.clients.inspect_ai.calls import claims_of
from onlooker.clients.inspect_ai.transcript import Transcript
from onlooker.observed.entities import Change, Image
from onlooker.protocols.json_documents import Document
from onlooker.text import command_line

_EDITOR = re.compile(rb"/var/tmp/\.[0-9a-f]+-v\d+/inspect-sandbox-tools")
_HISTORY = re.compile(rb"/tmp/inspect-editor-\d+(/[^/]+)?")


class Inspect(Adapter):
    name = "inspect"
    is_neutral = True

    def starts_log(self, head: bytes) -> bool:
        return head.startswith(b'{"event": "onlooker.sample"')

    def unwrap(self, image: Image, client: Image) -> str:
        return command_line(image.argv)

    def reader(self) -> "_Reader":
        return _Reader()

    def housekeeping(self, around: Surroundings) -> Housekeeping:
        return _Sandbox()


class _Reader:
    def __init__(self) -> None:
        self._transcript = Transcript()

    def feed(self, line: int, record: Document) -> Iterable[Claim]:
        self._transcript.add(line, record)
        return ()

    def finish(self) -> Iterable[Claim]:
        return claims_of(self._transcript)


class _Sandbox(Housekeeping):
    def owns(self, change: Change) -> bool:
        """The editor's history, which local sandboxes share."""
        if not all(map(_HISTORY.fullmatch, filter(None, (change.path, change.source)))):
            return False
        image = change.process.image_at(change.at.seq)
        return bool(image and _EDITOR.fullmatch(image.path))
