"""Logs that a client keeps in a shared database. The record has who wrote to it and when, and the
bundle has this run's rows as they stood at the end.
"""

from collections.abc import Iterator

from onlooker.bundle.layout import Kind
from onlooker.bundle.reader import BundleReader
from onlooker.observed.entities import Image, Process
from onlooker.observed.run import Run
from onlooker.protocols.json_documents import mapping, parsed, string
from onlooker.text import raw


def extract_of(store: bytes, bundle: BundleReader) -> bytes | None:
    for entry in bundle.survey("store"):
        if store.startswith(entry.path) and entry.blob is not None:
            return b"".join(bundle.blob(entry.blob, entry.size))
    return None


def own_part(extract: bytes, client: Process, image: Image, run: Run) -> bytes | None:
    """Another client may have been at work in the same folder. This one's conversations are
    those that it was seen to name. None if that does not tell them apart.
    """
    lines = [(_conversation(line), line) for line in extract.splitlines(keepends=True)]
    conversations = {name for name, _ in lines}
    if len(conversations) <= 1:
        return extract
    named = {
        name
        for written in _writings(client, image, run)
        for name in conversations
        if name and raw(name) in written
    }
    return b"".join(line for name, line in lines if name in named) or None


def _conversation(line: bytes) -> str:
    return string(mapping(parsed(line)).get("conversation"))


def _writings(client: Process, image: Image, run: Run) -> Iterator[bytes]:
    written = {c.node for c in run.files.changes if c.process is client and c.kind == "write"}
    for node in filter(None, {image.stdout, *written}):
        yield run.versions.stream(node, Kind.WRITE).read(0, 64 << 20)
