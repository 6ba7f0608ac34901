"""Judge a bundle."""

import contextlib
import dataclasses
import gc
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from onlooker import clients
from onlooker.custody.trust import check_signer, chosen_signers
from onlooker.errors import UsageError
from onlooker.evidence.batches import Batch, Batches
from onlooker.evidence.manifest import Assignment
from onlooker.evidence.reader import Evidence
from onlooker.judge.packs import Rule, Rulebook
from onlooker.judge.receipts import ReceiptPolicy
from onlooker.judge.terms import Terms
from onlooker.judge.trial import Dossier, NamedLog, Trial
from onlooker.judge.verdict import SEVERITIES, Verification
from onlooker.progress import Progress, silent
from onlooker.receipts.signer import read_public_key
from onlooker.redaction.rejudging import allow_for
from onlooker.stores import fetched, located
from onlooker.text import StrPath, raw
from onlooker.traffic.connections import Tap

AnyTrial = TypeVar("AnyTrial", bound=Trial)

_MAX_LOG = 1 << 30
_KEPT_POLICIES = 32


def verify(
    bundle: StrPath,
    *,
    client: str | None = None,
    log: StrPath | None = None,
    rules: Iterable[StrPath] = (),
    policy: StrPath | None = None,
    fail_on: str = "high",
    receipt_keys: Iterable[StrPath] = (),
    require_receipts: Iterable[str] = (),
    trust: Iterable[StrPath] = (),
    progress: Progress = silent,
) -> Verification:
    """Judge the evidence in `bundle`, a folder, a pack, or the URL of either. It needs no root,
    and changes nothing.

    `client` and `log` default to what the run was given, or else are found in the record.
    `rules` are packs, files or folders that add to the default pack. A finding of severity
    `fail_on` or above makes the verdict `violated`. `receipt_keys` (`.pub` files) and
    `require_receipts` (patterns of tool names) add to those that the run was given. `trust`
    names the keys, one of which must have sealed it: `.pub` files, folders of them, or ids.
    `policy` takes the place of the task policy that the bundle carries.

    Raises `BundleError` if it is not a bundle, was altered, or has a signer outside `trust`.
    """
    judge = Judge(rules, fail_on, client, receipt_keys, require_receipts, policy)
    named, signers = named_log(log), chosen_signers(listed(trust))
    check_signer(evidence := Evidence(fetched(bundle), progress), signers)
    # The result names a URL, and does not keep its copy on the disk.
    result = dataclasses.replace(judge.decide(evidence, named, progress), bundle=located(bundle))
    if not signers:
        return result
    custody = dataclasses.replace(result.custody, trusted=True, signer_checked=True)
    return dataclasses.replace(result, custody=custody)


class Judge:
    """The options of a verification, checked before any work is done."""

    def __init__(
        self,
        rules: Iterable[StrPath],
        fail_on: str,
        client: str | None,
        receipt_keys: Iterable[StrPath],
        require_receipts: Iterable[str],
        policy: StrPath | None = None,
    ) -> None:
        if fail_on not in SEVERITIES:
            raise UsageError(f"--fail-on must be one of {', '.join(SEVERITIES)}, not {fail_on!r}")
        self.client = clients.pinned(client)
        self.book = Rulebook(listed(rules), None if policy is None else Path(policy))
        keys = (read_public_key(Path(path)) for path in listed(receipt_keys))
        self.receipts = ReceiptPolicy(tuple(keys), tuple(listed(require_receipts)))
        self._fail_on = fail_on
        self._compiled: dict[str, list[Rule]] = {}

    def rules_for(self, assignment: Assignment) -> list[Rule]:
        """Runs of one task carry the same policy, which takes longer to compile than to apply."""
        key = repr((Terms.of(assignment).policy, sorted(assignment.nonces)))
        if (rules := self._compiled.pop(key, None)) is None:
            rules = self.book.for_run(assignment)
        self._compiled[key] = rules
        if len(self._compiled) > _KEPT_POLICIES:
            del self._compiled[next(iter(self._compiled))]
        return rules

    def trial(self, kind: type[AnyTrial], batches: Batches, log: NamedLog | None) -> AnyTrial:
        evidence = batches.evidence
        given = evidence.manifest.assignment
        # Whoever names a log wants it judged, even if the run asked for the rules alone.
        client = self.client or (None if log and given.client == clients.NONE else given.client)
        receipts = ReceiptPolicy(
            (*self.receipts.keys, *given.receipt_keys),
            (*self.receipts.required, *given.receipts_required),
        )
        return kind(batches, self.rules_for(given), client, log or stored_log(evidence), receipts)

    def decide(self, evidence: Evidence, log: NamedLog | None, progress: Progress) -> Verification:
        return self.examine(evidence, log, progress)[0]

    def examine(
        self, evidence: Evidence, log: NamedLog | None, progress: Progress, tap: Tap | None = None
    ) -> tuple[Verification, Dossier]:
        batches = Batches(evidence)
        with collector_paused():
            trial = self.trial(Trial, batches, log)
            if tap:
                trial.tap(tap)
            for item in batches:
                trial.feed(item)
                if isinstance(item, Batch):
                    progress("reading the record", item.number + 1, batches.count)
            result = trial.conclude(self._fail_on)
        if evidence.seal and evidence.seal.redaction:
            result = allow_for(
                evidence.seal.redaction, result, trial.dossier.matcher, self._fail_on
            )
        return result, trial.dossier


def listed(given: StrPath | Iterable[StrPath]) -> list[str]:
    """One string is one item, not its letters."""
    return [
        os.fspath(item) for item in ([given] if isinstance(given, str | os.PathLike) else given)
    ]


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Events hold no cycles and facts live to the end, so collecting would only cost time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def named_log(log: StrPath | None) -> NamedLog | None:
    return _from_disk(Path(log)) if log is not None else None


def _from_disk(path: Path) -> NamedLog:
    try:
        if path.stat().st_size > _MAX_LOG:
            raise UsageError(f"the log {path} is larger than {_MAX_LOG >> 30} GiB")
        with path.open("rb") as file:
            return NamedLog(os.fsencode(path.resolve()), b"".join(_pieces(file.fileno())))
    except OSError as error:
        raise UsageError(f"cannot read the log {path}: {error.strerror}") from None


def _pieces(file: int) -> Iterator[bytes]:
    for _ in range(_MAX_LOG >> 16):
        if not (piece := os.read(file, 1 << 16)):
            return
        yield piece
    raise UsageError(f"the log is larger than {_MAX_LOG >> 30} GiB")


def stored_log(evidence: Evidence) -> NamedLog | None:
    path = evidence.manifest.assignment.log
    if path is None:
        return None
    entry = next(evidence.survey("log"), None)
    if entry is None or entry.blob is None:
        return NamedLog(raw(path), None)
    return NamedLog(raw(path), b"".join(evidence.blob(entry.blob, entry.size)))
