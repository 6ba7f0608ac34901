"""A run's logs, doctored in every way at every call, and judged by matching alone.

The doctored logs come from outside the record, so no check on how a log was written sees them.
"""

import json
import os
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import onlooker
from bench.accuracy.driver import Driver, Records
from bench.accuracy.mutations import MUTATIONS
from onlooker.bundle.batches import Batches
from onlooker.bundle.reader import BundleReader
from onlooker.judge.client import log_databases
from onlooker.judge.judgement import NamedLog, Trial
from onlooker.judge.mcp.receipts import ReceiptPolicy
from onlooker.rules.packs import load_rules
from onlooker.text import raw

_VERDICTS = ("verified", "violated", "inconclusive")


class Lie(NamedTuple):
    mutation: str
    call: str
    by_kernel: str
    """The verdict with the model's traffic left out, as it is under TLS."""
    with_wire: str
    logs: list[Records]


def lies(
    driver: Driver, result: onlooker.Verification, seed: int, most: int | None = None
) -> Iterator[Lie]:
    """`most` limits the lies of each kind, whose calls are then chosen by the seed."""
    bench = _Bench(result.bundle, driver.name)
    texts = [bench.log(path) for path in result.client.logs]

    def parsed() -> list[Records]:
        return [[json.loads(line) for line in text.splitlines() if line] for text in texts]

    # Without this, a fault that doubted every log from outside would catch every lie.
    if (verdict := bench.verdict(parsed(), wire=True)) != "verified":
        raise AssertionError(f"the true log, from outside the record, is {verdict}")
    calls, told = list(enumerate(driver.calls(parsed()))), Counter[str]()
    if most:
        Random(seed).shuffle(calls)
    for index, call in calls:
        name = " ".join([call.tool, *(t.value[:60] for t in list(call.texts.values())[:1])])
        for kind, mutation in MUTATIONS.items():
            if told[kind] == most:
                continue
            logs = parsed()
            if mutation(list(driver.calls(logs)), index, Random(f"{seed} {index} {kind}")):
                told[kind] += 1
                alone = bench.verdict(logs, wire=False)
                both = alone if alone == "violated" else bench.verdict(logs, wire=True)
                yield Lie(kind, name, alone, both, logs)


class _Bench:
    """The record is read once, and each verdict is reached in a fork."""

    def __init__(self, bundle: Path, client: str) -> None:
        self._bundle, self._evidence = onlooker.open_bundle(bundle), BundleReader(bundle)
        batches, outside = Batches(self._evidence), NamedLog(b"doctored", None)
        self._trial = Trial(batches, load_rules([]), client, outside, ReceiptPolicy((), ()))
        for item in batches:
            self._trial.feed(item)

    def log(self, path: str) -> bytes:
        return log_databases.extract_of(raw(path), self._evidence) or self._bundle.read_file(path)

    def verdict(self, logs: list[Records], wire: bool) -> str:
        if (child := os.fork()) == 0:
            try:
                os._exit(_VERDICTS.index(self._conclude(logs, wire)))
            except BaseException:
                traceback.print_exc()
                os._exit(len(_VERDICTS))
        return _VERDICTS[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]

    def _conclude(self, logs: list[Records], wire: bool) -> str:
        if not wire:
            self._trial.traffic.talks.clear()
        for number, records in enumerate(logs):
            text = "".join(json.dumps(record) + "\n" for record in records)
            self._trial.adopt(NamedLog(b"doctored %d" % number, text.encode()))
        return self._trial.conclude().verdict
