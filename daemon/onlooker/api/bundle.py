"""Reading a bundle's record: its events, and the files that it can rebuild."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onlooker.errors import UsageError
from onlooker.evidence.batches import Batches
from onlooker.evidence.frames import DiskEntry
from onlooker.evidence.manifest import Manifest
from onlooker.evidence.reader import Evidence
from onlooker.facts import listing
from onlooker.facts.content import Content
from onlooker.facts.ledger import Facts
from onlooker.facts.model import END
from onlooker.facts.rebuild import Rebuilder
from onlooker.redaction.learning import secrets_in
from onlooker.redaction.masker import Masker
from onlooker.replay.checkout import Checkout, check_out
from onlooker.replay.locating import lacking, last_event_by, locate, no_such_file
from onlooker.stores import fetched
from onlooker.text import printable
from onlooker.traffic.journeys import journeys

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def open_bundle(path: str | os.PathLike[str]) -> "Bundle":
    """Check a bundle's chain and seal, and give access to its record. `path` may be a URL.

    Raises `BundleError` if it is neither a bundle's folder nor a pack, or was altered.
    """
    return Bundle(Evidence(fetched(path)))


class Bundle:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._rebuilt: tuple[Facts, Rebuilder] | None = None

    @property
    def path(self) -> Path:
        return self._evidence.path

    @property
    def manifest(self) -> Manifest:
        """The command, the brief with its nonces, the host and the recorder."""
        return self._evidence.manifest

    @property
    def sealed(self) -> bool:
        """False if a crash cut the recording short."""
        return self._evidence.seal is not None

    def events(self) -> Iterator[dict[str, Any]]:
        """One dictionary for each call and gap, as `onlooker events --json` prints them."""
        return listing.rows(Batches(self._evidence))

    def nonces(self, reveal: bool = False) -> list[dict[str, Any]]:
        """Each nonce with its sightings in order, as `onlooker nonces --json` prints them."""
        masker = Masker(None if reveal else secrets_in(self._evidence))
        return list(masker.within(journeys(Batches(self._evidence))))

    def read_file(self, path: AnyPath, at: float | None = None) -> bytes:
        """The last bytes that a file had, even if it was deleted, or those `at` so many seconds
        into the run. A relative path starts from the workspace.

        Raises `UsageError` if the record lacks the file, or some of its bytes.
        """
        content = self.content(path, at)
        if not content.is_known:
            raise UsageError(describe_unknown(content, path))
        return content.read()

    def content(self, path: AnyPath, at: float | None = None, use_disk: bool = True) -> Content:
        """As `read_file`, for files that are large or known only in part. Without `use_disk`,
        nothing is taken from the look at the disk that ended the run.
        """
        facts, rebuilder = self._rebuild()
        seq = END if at is None else last_event_by(self._evidence, at)
        found = locate(os.fsencode(path), facts, rebuilder.disk if use_disk else {}, seq)
        if isinstance(found, DiskEntry):
            return rebuilder.kept(found)
        if found is None:
            raise no_such_file(os.fsencode(path), at)
        return rebuilder.content(*found, use_disk)

    def checkout(
        self, folder: str | os.PathLike[str], at: float | None = None, everywhere: bool = False
    ) -> Checkout:
        """Rebuild the workspace's changed files in a new folder, as they were at the end or `at`
        so many seconds into the run. With `everywhere`, all changed files, under their full paths.
        """
        seq = END if at is None else last_event_by(self._evidence, at)
        return check_out(self._evidence, Path(folder), seq, everywhere)

    def _rebuild(self) -> tuple[Facts, Rebuilder]:
        if self._rebuilt is None:
            facts = Facts.of(self._evidence)
            self._rebuilt = facts, Rebuilder(facts)
        return self._rebuilt


def describe_unknown(content: Content, path: AnyPath) -> str:
    return f"the record lacks {lacking(content)} of {printable(os.fsencode(path))}"
