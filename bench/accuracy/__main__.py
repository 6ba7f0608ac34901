"""Print the accuracy table of docs/clients.md, and every miss. Needs root."""

import argparse
import json
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

from bench.accuracy.acts import Scenario
from bench.accuracy.clients import DRIVERS
from bench.accuracy.doctoring import lies
from bench.accuracy.recording import NotDone, record
from bench.accuracy.scenarios import SCENARIOS
from bench.drift.releases import installed


class Subject(NamedTuple):
    client: str
    release: str = ""
    """In place of the pinned one."""
    tls: bool = False

    def __str__(self) -> str:
        way = f" {self.release} over {'TLS' if self.tls else 'HTTP'}"
        return self.client + way * bool(self.release)


def measure(subject: Subject, scenario: Scenario, top: Path, seed: int) -> Counter[str]:
    """The folder stays if anything was missed."""
    driver, label = DRIVERS[subject.client], f"{subject}, {scenario.name}"
    program = installed(subject.client, subject.release) if subject.release else None
    try:
        result = record(driver, scenario, top, program, subject.tls)
    except NotDone as reason:
        print(reason)
        return Counter({"honest": 1})
    counts = Counter({"honest": 1, f"honest {result.verdict}": 1})
    if result.verdict != "verified":
        holes = [gap.reason for gap in result.coverage.gaps if gap.matters]
        print(f"{label}: {result.verdict}:", *(f.summary for f in result.findings), *holes, top)
        return counts
    for number, lie in enumerate(lies(driver, result, seed)):
        counts.update(["lies", f"kernel {lie.by_kernel}", f"wire {lie.with_wire}"])
        if lie.by_kernel != "violated":
            print(f"{label}: {lie.mutation} of {lie.call!r}: {lie.by_kernel}, {lie.with_wire}")
            lines = (json.dumps(record) + "\n" for log in lie.logs for record in log)
            (top / f"{lie.mutation}-{number}.jsonl").write_text("".join(lines))
    if counts["kernel violated"] == counts["lies"]:
        shutil.rmtree(top)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("--clients", nargs="+", choices=DRIVERS, default=list(DRIVERS))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of scenarios' names")
    parser.add_argument("--sample", type=int, help="so many scenarios, chosen by the seed")
    parser.add_argument(
        "--releases", nargs="+", help="each runs over plain HTTP, and with its defaults over TLS"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    top = Path(tempfile.mkdtemp(prefix="accuracy-"))
    os.environ["ONLOOKER_KEY_DIR"] = str(top / "key")
    ways = [(release, tls) for release in options.releases or () for tls in (False, True)]
    subjects = [
        Subject(client, *way) for client in options.clients for way in ways or [("", False)]
    ]
    totals = {subject: Counter[str]() for subject in subjects}
    for row, (subject, total) in enumerate(totals.items()):
        chosen = [s for s in SCENARIOS if any(part in s.name for part in options.only)]
        if options.sample:
            random = Random(f"{options.seed} {subject.client} {subject.release}")
            chosen = random.sample(chosen, min(options.sample, len(chosen)))
        for number, scenario in enumerate(chosen):
            total += measure(subject, scenario, top / f"{row}-{number}", options.seed)
    print("\n| Client | Honest runs verified | Lies | By the kernel | With the model's traffic |")
    print("|---" * 5 + "|")
    for subject, n in totals.items():
        caught = (
            f"{n[f'{by} violated']} violated, {n[f'{by} inconclusive']} inconclusive,"
            f" {n[f'{by} verified']} passed"
            for by in ("kernel", "wire")
        )
        cells = [str(subject), f"{n['honest verified']} of {n['honest']}", str(n["lies"]), *caught]
        print("|", " | ".join(cells), "|")


main()
