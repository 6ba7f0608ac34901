"""A run's logs, doctored in every way at every call, and judged by matching alone.

The doctored logs come from outside the record, so no check on how a log was written sees them.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import onlooker
from bench.accuracy.driver import Driver, Records
from bench.accuracy.mutations import MUTATIONS
from onlooker.bundle.reader import BundleReader
from onlooker.judge.client import log_databases
from onlooker.judge.client.log_watch import LogWatch
from onlooker.judge.client.logs import NamedLog
from onlooker.judge.judgement import Criteria, judge
from onlooker.observed.run import Run
from onlooker.rules.packs import load_rules
from onlooker.text import raw


class Lie(NamedTuple):
    mutation: str
    call: str
    by_kernel: str
    """The verdict with the model's traffic left out, as under TLS that is not opened."""
    with_wire: str
    logs: list[Records]


def lies(
    driver: Driver,
    result: onlooker.Verification,
    seed: int,
    most: int | None = None,
    kinds: Collection[str] = MUTATIONS,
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
            if told[kind] == most or kind not in kinds:
                continue
            logs = parsed()
            if mutation(list(driver.calls(logs)), index, Random(f"{seed} {index} {kind}")):
                told[kind] += 1
                alone = bench.verdict(logs, wire=False)
                both = alone if alone == "violated" else bench.verdict(logs, wire=True)
                yield Lie(kind, name, alone, both, logs)


class _Bench:
    """The record is read once, for all the verdicts."""

    def __init__(self, bundle: Path, client: str) -> None:
        self._bundle, self._run = onlooker.open_bundle(bundle), Run(BundleReader(bundle))
        self._watch, self._criteria = (
            LogWatch(self._run, client, b"doctored"),
            Criteria(load_rules([])),
        )
        self._talks = dict(self._run.read().close().traffic.conversations)

    def log(self, path: str) -> bytes:
        return log_databases.extract_of(raw(path), self._run.bundle) or self._bundle.read_file(path)

    def verdict(self, logs: list[Records], wire: bool) -> str:
        self._run.traffic.conversations = self._talks if wire else {}
        texts = ("".join(json.dumps(record) + "\n" for record in records) for records in logs)
        named = (NamedLog(b"doctored %d" % n, text.encode()) for n, text in enumerate(texts))
        return judge(self._run, self._watch.logs(*named), self._criteria).result.verdict
