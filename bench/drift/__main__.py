"""Print the drift table of docs/clients.md, and every run that is not verified. Needs root."""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from datetime import date
from pathlib import Path
from random import Random

from bench.accuracy.clients import DRIVERS
from bench.accuracy.recording import NotDone, record
from bench.accuracy.scenarios import SCENARIOS
from bench.drift.releases import PACKAGES, chosen, installed

_SCENARIOS_EACH = 10
_HALVES = {"fitted": slice(0, None, 2), "held-out": slice(1, None, 2), "both": slice(None)}
_OUTCOMES = ("verified", "inconclusive", "violated", "not done")


def measure(client: str, version: str, seed: int, top: Path) -> Counter[str]:
    """The folder of each run that is not verified stays."""
    try:
        program, counts = installed(client, version), Counter[str]()
    except subprocess.CalledProcessError:
        print(f"{client} {version} cannot be installed", flush=True)
        return Counter({"not done": _SCENARIOS_EACH})
    scenarios = Random(f"{seed} {client} {version}").sample(SCENARIOS, _SCENARIOS_EACH)
    for number, scenario in enumerate(scenarios):
        folder = top / f"{client}-{version}-{number}"
        try:
            result = record(DRIVERS[client], scenario, folder, program)
        except NotDone as reason:
            counts["not done"] += 1
            print(reason, flush=True)
            continue
        counts[result.verdict] += 1
        if result.verified:
            shutil.rmtree(folder)
        else:
            causes = [finding.summary for finding in result.findings]
            causes += [gap.reason for gap in result.coverage.gaps if gap.matters]
            print(f"{folder}, {scenario.name}: {result.verdict}:", *causes[:3], flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.drift", description=__doc__)
    parser.add_argument("--clients", nargs="+", choices=PACKAGES, default=list(PACKAGES))
    parser.add_argument("--half", choices=_HALVES, default="held-out")
    parser.add_argument("--releases", nargs="+", help="in place of those that the seed picks")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--until", type=date.fromisoformat, default=date.today())
    options = parser.parse_args()
    top = Path(tempfile.mkdtemp(prefix="drift-"))
    os.environ["ONLOOKER_KEY_DIR"] = str(top / "key")
    rows = []
    for client in options.clients:
        half = _HALVES[options.half]
        versions = options.releases or chosen(client, options.seed, options.until)[half]
        total = sum((measure(client, each, options.seed, top) for each in versions), Counter[str]())
        rows.append([client, ", ".join(versions), *(str(total[word]) for word in _OUTCOMES)])
    print("\n| Client | Releases |", " | ".join(map(str.capitalize, _OUTCOMES)), "|")
    print("|---" * 6 + "|")
    for row in rows:
        print("|", " | ".join(row), "|")


main()
