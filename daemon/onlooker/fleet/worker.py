"""What a worker does with a bundle. The rules travel in its settings, so it needs none of their
files.
"""

import hashlib
import json
import os
import pickle
import threading
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from onlooker import __version__
from onlooker.api.verify import Judge
from onlooker.bundle.reader import BundleReader
from onlooker.bundle.stores import StoreError, fetched, is_url
from onlooker.bundle.stores.store import Denied
from onlooker.errors import BundleError, HostError, OnlookerError, UsageError
from onlooker.fleet.rows import ScanRow
from onlooker.garbage_collection import collector_paused
from onlooker.progress import silent
from onlooker.redaction.masked_verdict import masked_verdict

_PAUSES = (1.0, 4.0)
_one_at_a_time = threading.Lock()
"""Threads gain nothing in judging, and would share the compiled rules. They can still fetch."""


@dataclass(frozen=True)
class ScanSettings:
    judge: bytes
    """Pickled, with its trusted keys and its rules, which are read but not yet compiled."""
    digest: str
    """A digest of all that a verdict depends on, but for the bundle."""
    reveal: bool = False
    version: str = __version__

    @classmethod
    def of(cls, reveal: bool = False, **judging: Any) -> "ScanSettings":
        """The options are those of `verify`."""
        judge = Judge(**judging)
        packed = zlib.compress(pickle.dumps(judge))
        judge.assign.rules  # noqa: B018 (a mistake is reported once, and not for each bundle)
        signers = [judge.trust.is_chosen, *sorted(judge.trust.signers)]
        texts = [
            [pack.text for pack in packs] for packs in (judge.assign.packs, judge.assign.policy)
        ]
        receipts = [judge.receipts.keys, judge.receipts.required]
        digest = json.dumps(
            [__version__, texts, judge.fail_on, judge.client, receipts, signers, reveal]
        )
        return cls(packed, hashlib.sha256(digest.encode()).hexdigest(), reveal)


class BundleResult(NamedTuple):
    row: ScanRow
    is_out_of_reach: bool = False
    """The fault lies with the store or the worker, and not with the bundle."""


def judge_all(settings: ScanSettings, places: Sequence[str]) -> list[BundleResult]:
    if settings.version != __version__:  # it joined since the workers were last asked
        raise HostError(
            f"a worker has Onlooker {__version__}, and this scan is by {settings.version}"
        )
    outcomes: list[BundleResult] = []
    for place in places:
        is_down = bool(outcomes) and outcomes[-1].is_out_of_reach
        outcomes.append(_outcome(settings, place, () if is_down else _PAUSES))
    return outcomes


def _outcome(settings: ScanSettings, place: str, pauses: Sequence[float]) -> BundleResult:
    try:
        path = _fetched(place, pauses)
    except UsageError as error:  # no other bundle would fare better
        raise HostError(f"on a worker, {error}") from None
    except (BundleError, Denied) as error:
        return BundleResult(ScanRow.failed(place, str(error)))
    except (StoreError, OSError) as error:
        return BundleResult(ScanRow.failed(place, str(error)), is_out_of_reach=True)
    try:
        bundle = BundleReader(path)
        # The facts are dropped before the collector resumes, so its first pass frees them.
        with _one_at_a_time, collector_paused():
            result = (judgement := _unpacked(settings.judge).examine(bundle, None, silent)).result
            shown = result if settings.reveal else masked_verdict(result, judgement.run)
            return BundleResult(ScanRow.judged(place, bundle, shown, judgement))
    except OnlookerError as error:
        return BundleResult(ScanRow.failed(place, str(error)))
    except MemoryError:
        return BundleResult(
            ScanRow.failed(place, "it needs more memory than ONLOOKER_MEMORY allows")
        )
    except Exception as error:
        return BundleResult(ScanRow.failed(place, f"internal error: {error!r}"))


def _fetched(place: str, pauses: Sequence[float]) -> Path:
    if not is_url(place) and not os.path.isdir(folder := os.path.dirname(place)):
        raise StoreError(f"a worker does not see the folder {folder}")
    for pause in pauses:
        try:
            return fetched(place)
        except Denied:
            raise
        except StoreError:
            time.sleep(pause)
    return fetched(place)


@lru_cache(maxsize=4)
def _unpacked(judge: bytes) -> Judge:
    """Once for each worker, which then keeps what it compiles."""
    unpacked: Judge = pickle.loads(zlib.decompress(judge))
    return unpacked
