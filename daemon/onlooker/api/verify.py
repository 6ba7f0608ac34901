"""Judge a bundle."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from onlooker import clients
from onlooker.api import format_1_rules
from onlooker.bundle.manifest import Assignment
from onlooker.bundle.reader import BundleReader
from onlooker.bundle.stores import fetched, located
from onlooker.errors import UsageError
from onlooker.garbage_collection import collector_paused
from onlooker.import_path import own_imports
from onlooker.judge.client.log_watch import LogWatch
from onlooker.judge.client.logs import NamedLog
from onlooker.judge.judgement import Criteria, Judgement, judge
from onlooker.judge.mcp.receipts import ReceiptPolicy
from onlooker.judge.trusted_keys import Trust
from onlooker.observed.gap_causes import Cause
from onlooker.observed.run import Run
from onlooker.observed.traffic.stream_reader import HttpListener
from onlooker.progress import Progress, silent
from onlooker.receipts.signer import read_public_key
from onlooker.redaction.masked_judgement import allow_for
from onlooker.redaction.masked_verdict import masked_verdict
from onlooker.rules.packs import Rule, RuleSet, names_of
from onlooker.rules.stored_rules import StoredRules
from onlooker.text import StrPath, lossless, raw
from onlooker.verdict import SEVERITIES, RulesReport, Verification

_MAX_LOG = 1 << 30


def verify(
    bundle: StrPath,
    *,
    client: str | None = None,
    log: StrPath | None = None,
    rules: Iterable[StrPath] = (),
    policy: StrPath | None = None,
    fail_on: str | None = None,
    receipt_keys: Iterable[StrPath] = (),
    require_receipts: Iterable[str] = (),
    trust: Iterable[StrPath] = (),
    reveal: bool = False,
    progress: Progress = silent,
) -> Verification:
    """Judge the evidence in `bundle`, a folder, a pack, or the URL of either. It needs no root,
    and changes nothing.

    With no options, it is judged as the run was. `client`, `log`, `policy` and `fail_on` take the
    place of the run's. `rules` (packs, files or folders), `receipt_keys` (`.pub` files) and
    `require_receipts` (patterns of tool names) add to the run's. `trust` names the keys, one of
    which must have sealed it: `.pub` files, folders of them, or ids. Without it, a signer that
    this host does not know gives `inconclusive`. Secrets are masked unless you `reveal` them.

    Raises `BundleError` if it is not a bundle, was altered, or has a signer outside `trust`.
    """
    with own_imports():
        options = Judge(rules, fail_on, client, receipt_keys, require_receipts, policy, trust)
        named = named_log(log)
        result = options.decide(BundleReader(fetched(bundle), progress), named, progress, reveal)
        # The result names a URL, and does not keep its copy on the disk.
        return dataclasses.replace(result, bundle=located(bundle))


class Judge:
    """The options of a verification, checked before any work is done."""

    def __init__(
        self,
        rules: Iterable[StrPath] = (),
        fail_on: str | None = None,
        client: str | None = None,
        receipt_keys: Iterable[StrPath] = (),
        require_receipts: Iterable[str] = (),
        policy: StrPath | None = None,
        trust: Iterable[StrPath] = (),
    ) -> None:
        if fail_on not in (None, *SEVERITIES):
            raise UsageError(f"--fail-on must be one of {', '.join(SEVERITIES)}, not {fail_on!r}")
        self.client = clients.pinned(client)
        self.assign = RuleSet(listed(rules), None if policy is None else Path(policy))
        keys = (read_public_key(Path(path)) for path in listed(receipt_keys))
        self.receipts = ReceiptPolicy(tuple(keys), tuple(listed(require_receipts)))
        self.fail_on, self.trust = fail_on, Trust.of(listed(trust))
        self.is_first_hand = False
        """Whether its bundles come straight from their recorder."""

    def rules_for(self, assignment: Assignment) -> list[Rule]:
        return self.assign.for_run(assignment)

    def assignment_of(self, reader: BundleReader) -> Assignment:
        is_old = reader.manifest.format == 1
        return (
            format_1_rules.with_packs(reader, self.assign) if is_old else reader.manifest.assignment
        )

    def criteria(self, bundle: BundleReader) -> Criteria:
        given = self.assignment_of(bundle)
        receipts = ReceiptPolicy(
            (*self.receipts.keys, *given.receipt_keys),
            (*self.receipts.required, *given.receipts_required),
        )
        return Criteria(
            self.rules_for(given), self.fail_on or StoredRules.of(given).fail_on, receipts
        )

    def begin(self, bundle: BundleReader, log: NamedLog | None = None) -> tuple[Run, LogWatch]:
        """The run, of which nothing has been read yet, and what finds its logs."""
        given = bundle.manifest.assignment
        # Whoever names a log wants it judged, even if the run asked for the rules alone.
        client = self.client or (None if log and given.client == clients.NONE else given.client)
        run, log = Run(bundle, self.criteria(bundle).follow), log or stored_log(bundle)
        return run, LogWatch(run, client, log.path if log else None)

    def decide(
        self, bundle: BundleReader, log: NamedLog | None, progress: Progress, reveal: bool = False
    ) -> Verification:
        result, run, *_ = self.examine(bundle, log, progress)
        return result if reveal else masked_verdict(result, run, progress)

    def examine(
        self, bundle: BundleReader, log: NamedLog | None, progress: Progress, *hear: HttpListener
    ) -> Judgement:
        self.trust.check(bundle)
        with collector_paused():
            run, watch = self.begin(bundle, log)
            run.traffic.listeners += hear
            return self.conclude(run.read(progress).close(), watch, log)

    def conclude(self, run: Run, watch: LogWatch, log: NamedLog | None = None) -> Judgement:
        """Judge a closed run, and weigh what its bundle's custody says."""
        bundle, criteria = run.bundle, self.criteria(run.bundle)
        stored = stored_log(bundle)
        logs = watch.logs(*filter(None, [log or stored]))
        judgement = judge(run, logs, criteria)
        client, report = judgement.result.client, self._report(self.assignment_of(bundle))
        has_own = stored or logs.stores or any(each.node for each in logs.all)
        if log and log != stored and has_own and not client.witnessed:
            client = dataclasses.replace(client, substitute=lossless(log.path))
        result = dataclasses.replace(judgement.result, client=client, rules=report)
        active = {rule.id for rule in criteria.rules}
        if bundle.seal and bundle.seal.redaction:
            result = allow_for(bundle, result, judgement.matcher, active)
        elif bundle.manifest.format == 1:
            absent = sorted(format_1_rules.rules_named_by(bundle) - active)
            reasons = [f"the run broke the rule {rule}, which its bundle lacks" for rule in absent]
            result = result.with_gaps(Cause.RULES_MISSING, reasons)
        return judgement._replace(result=self.trust.weighed(result, self.is_first_hand))

    def _report(self, assignment: Assignment) -> RulesReport:
        packs, host, added, replaced = self.assign.select(assignment)
        own = StoredRules.of(assignment).fail_on
        dropped = [rule for pack in added for rule in pack.content.disable]
        is_moved = self.fail_on not in (None, own)
        return RulesReport(
            packs=names_of([*(host or ()), *packs]),
            fail_on=self.fail_on or own,
            added=names_of(added),
            replaced=names_of(replaced) + dropped + [f"--fail-on {own}"] * is_moved,
        )


def listed(given: StrPath | Iterable[StrPath]) -> list[str]:
    """One string is one item, not its letters."""
    return [
        os.fspath(item) for item in ([given] if isinstance(given, str | os.PathLike) else given)
    ]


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


def stored_log(reader: BundleReader) -> NamedLog | None:
    path = reader.manifest.assignment.log
    if path is None:
        return None
    entry = next(reader.survey("log"), None)
    if entry is None or entry.blob is None:
        return NamedLog(raw(path), None)
    return NamedLog(raw(path), b"".join(reader.blob(entry.blob, entry.size)))
