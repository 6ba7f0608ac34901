"""Views of a judged run: its index, and who wrote a file's lines."""

import dataclasses
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from onlooker.api.verify import Judge, listed, named_log
from onlooker.bundle.pack import new_file
from onlooker.bundle.reader import BundleReader
from onlooker.bundle.stores import fetched
from onlooker.garbage_collection import collector_paused
from onlooker.judge.judgement import Judgement
from onlooker.judge.trusted_keys import Trust
from onlooker.observed.entities import END
from onlooker.progress import Progress, silent
from onlooker.redaction.discovery import secrets_in
from onlooker.redaction.view_masker import Masker
from onlooker.rules.packs import shipped_packs
from onlooker.text import StrPath
from onlooker.views import blame as blaming
from onlooker.views.file_lookup import last_event_by, locate, no_such_file
from onlooker.views.index import builder, cache
from onlooker.views.index.reader import Index


@dataclasses.dataclass(frozen=True)
class Viewing:
    """How to judge a run that is to be looked at. The fields are those of `verify`."""

    client: str | None = None
    log: StrPath | None = None
    rules: Sequence[StrPath] = ()
    policy: StrPath | None = None
    fail_on: str | None = None
    trust: Sequence[StrPath] = ()
    reveal: bool = False
    """Show secrets, which are otherwise masked."""
    receipt_keys: Sequence[StrPath] = ()
    require_receipts: Sequence[str] = ()

    def open(self, bundle: StrPath, progress: Progress) -> BundleReader:
        Trust.of(listed(self.trust)).check(reader := BundleReader(fetched(bundle), progress))
        return reader

    def judge(self) -> Judge:
        receipts = (self.receipt_keys, self.require_receipts)
        return Judge(self.rules, self.fail_on, self.client, *receipts, self.policy, self.trust)

    def examine(self, reader: BundleReader, progress: Progress) -> Judgement:
        return self.judge().examine(reader, named_log(self.log), progress)


def open_index(bundle: StrPath, viewing: Viewing, progress: Progress = silent) -> Index:
    """The evidence is checked each time. The index is built the first time."""
    reader, packs = viewing.open(bundle, progress), shipped_packs()
    trust = Trust.of(listed(viewing.trust))
    custody = (trust.is_chosen, bool(reader.seal and reader.seal.signer in trust.signers))
    options = repr((dataclasses.replace(viewing, trust=()), custody)).encode()
    rules = (path.read_bytes() for path in packs.values())
    path = cache.place([reader.head, reader.envelope, options, *rules])
    # The user's own files may have changed since.
    named = {*listed(viewing.rules), viewing.client or ""} - packs.keys()
    has_files = viewing.log or viewing.policy or viewing.receipt_keys
    if has_files or any(map(os.path.exists, named)) or not path.exists():
        judge, log = viewing.judge(), named_log(viewing.log)
        run, watch = judge.begin(reader, log)
        conclude, applied = partial(judge.conclude, run, watch, log), judge.criteria(reader).rules
        with new_file(path, replace=True) as draft, collector_paused():
            builder.build(draft, run, conclude, applied, viewing.reveal, progress)
        cache.forget_copies(path)
    cache.note_use(path)
    return Index(path, reader)


def blame(
    bundle: StrPath,
    path: StrPath,
    viewing: Viewing,
    at: float | None = None,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """One dictionary for each line, as `onlooker blame --json` prints them."""
    reader = viewing.open(bundle, progress)
    seq = END if at is None else last_event_by(reader, at)
    judgement = viewing.examine(reader, progress)
    found = locate(os.fsencode(path), judgement.run, judgement.run.versions.disk, seq)
    if found is None:
        raise no_such_file(os.fsencode(path), at)
    masker = Masker(None if viewing.reveal else secrets_in(reader, progress))
    return blaming.blame(found, judgement, masker)
