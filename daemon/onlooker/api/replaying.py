"""Views of a judged run: its index, and who wrote a file's lines."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from onlooker.api.verifying import Judge, collector_paused, listed, named_log, stored_log
from onlooker.custody.packing import new_file
from onlooker.custody.trust import Trust
from onlooker.evidence.reader import Evidence
from onlooker.facts.model import END
from onlooker.judge.packs import shipped_packs
from onlooker.judge.trial import Dossier
from onlooker.judge.verdict import Verification
from onlooker.progress import Progress, silent
from onlooker.redaction.learning import secrets_in
from onlooker.redaction.masker import Masker
from onlooker.replay import blame as blaming
from onlooker.replay.index import building, cache
from onlooker.replay.index.reading import Index
from onlooker.replay.locating import last_event_by, locate, no_such_file
from onlooker.stores import fetched
from onlooker.text import StrPath
from onlooker.traffic.connections import Tap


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

    def open(self, bundle: StrPath, progress: Progress) -> Evidence:
        Trust.of(listed(self.trust)).check(evidence := Evidence(fetched(bundle), progress))
        return evidence

    def judge(self) -> Judge:
        receipts = (self.receipt_keys, self.require_receipts)
        return Judge(self.rules, self.fail_on, self.client, *receipts, self.policy, self.trust)

    def examine(
        self, evidence: Evidence, progress: Progress, tap: Tap | None = None
    ) -> tuple[Verification, Dossier]:
        return self.judge().examine(evidence, named_log(self.log), progress, tap)


def open_index(bundle: StrPath, viewing: Viewing, progress: Progress = silent) -> Index:
    """The evidence is checked each time. The index is built the first time."""
    evidence, packs = viewing.open(bundle, progress), shipped_packs()
    trust = Trust.of(listed(viewing.trust))
    custody = (trust.is_chosen, bool(evidence.seal and evidence.seal.signer in trust.signers))
    options = repr((dataclasses.replace(viewing, trust=()), custody)).encode()
    rules = (path.read_bytes() for path in packs.values())
    path = cache.place([evidence.head, evidence.envelope, options, *rules])
    # The user's own files may have changed since.
    named = {*listed(viewing.rules), viewing.client or ""} - packs.keys()
    has_files = viewing.log or viewing.policy or viewing.receipt_keys
    if has_files or any(map(os.path.exists, named)) or not path.exists():
        judge, log = viewing.judge(), named_log(viewing.log) or stored_log(evidence)
        with new_file(path, replace=True) as draft, collector_paused():
            building.build(
                draft,
                evidence,
                lambda tap: judge.examine(evidence, log, progress, tap),
                log.data if log else None,
                viewing.reveal,
                progress,
            )
    cache.note_use(path)
    return Index(path)


def blame(
    bundle: StrPath,
    path: StrPath,
    viewing: Viewing,
    at: float | None = None,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """One dictionary for each line, as `onlooker blame --json` prints them."""
    evidence = viewing.open(bundle, progress)
    seq = END if at is None else last_event_by(evidence, at)
    dossier = viewing.examine(evidence, progress)[1]
    found = locate(os.fsencode(path), dossier.facts, dossier.rebuilder.disk, seq)
    if found is None:
        raise no_such_file(os.fsencode(path), at)
    veil = Masker(None if viewing.reveal else secrets_in(evidence, progress))
    return blaming.blame(found, dossier, veil)
