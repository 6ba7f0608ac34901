"""Reading a bundle's record: its events, and the files that it can rebuild."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from onlooker.bundle.frames import DiskEntry
from onlooker.bundle.manifest import Manifest
from onlooker.bundle.reader import BundleReader
from onlooker.bundle.stores import fetched
from onlooker.errors import UsageError
from onlooker.observed import event_rows
from onlooker.observed.entities import END
from onlooker.observed.files.content import Content
from onlooker.observed.nonce_routes import journeys
from onlooker.observed.run import Run
from onlooker.redaction.discovery import secrets_in
from onlooker.redaction.view_masker import Masker
from onlooker.text import printable
from onlooker.views.checkout import Checkout, check_out
from onlooker.views.file_lookup import lacking, last_event_by, locate, no_such_file

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def open_bundle(path: str | os.PathLike[str]) -> "Bundle":
    """Check a bundle's chain and seal, and give access to its record. `path` may be a URL.

    Raises `BundleError` if it is neither a bundle's folder nor a pack, or was altered.
    """
    return Bundle(BundleReader(fetched(path)))


class Bundle:
    def __init__(self, bundle: BundleReader) -> None:
        self._bundle = bundle

    @property
    def path(self) -> Path:
        return self._bundle.path

    @property
    def manifest(self) -> Manifest:
        """The command, the brief with its nonces, the host and the recorder."""
        return self._bundle.manifest

    @property
    def sealed(self) -> bool:
        """False if a crash cut the recording short."""
        return self._bundle.seal is not None

    def events(self) -> Iterator[dict[str, Any]]:
        """One dictionary for each call and gap, as `onlooker events --json` prints them."""
        return event_rows.rows(self._bundle)

    def nonces(self, reveal: bool = False) -> list[dict[str, Any]]:
        """Each nonce with its sightings in order, as `onlooker nonces --json` prints them."""
        masker = Masker(None if reveal else secrets_in(self._bundle))
        return list(masker.within(journeys(self._run)))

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
        run, versions = self._run, self._run.versions
        seq = END if at is None else last_event_by(self._bundle, at)
        found = locate(os.fsencode(path), run, versions.disk if use_disk else {}, seq)
        if isinstance(found, DiskEntry):
            return versions.kept(found)
        if found is None:
            raise no_such_file(os.fsencode(path), at)
        return versions.content(*found, use_disk)

    def checkout(
        self, folder: str | os.PathLike[str], at: float | None = None, everywhere: bool = False
    ) -> Checkout:
        """Rebuild the workspace's changed files in a new folder, as they were at the end or `at`
        so many seconds into the run. With `everywhere`, all changed files, under their full paths.
        """
        seq = END if at is None else last_event_by(self._bundle, at)
        return check_out(self._bundle, Path(folder), seq, everywhere)

    @cached_property
    def _run(self) -> Run:
        return Run.of(self._bundle)


def describe_unknown(content: Content, path: AnyPath) -> str:
    return f"the record lacks {lacking(content)} of {printable(os.fsencode(path))}"
