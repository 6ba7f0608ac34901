"""How soon a long run of a real client gets its verdict, for docs/performance.md. Needs root."""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from bench.accuracy.acts import Act, Edit, Read, Scenario, Shell, Together, Write
from bench.accuracy.clients import DRIVERS
from bench.accuracy.driver import PINNED
from bench.accuracy.recording import record
from onlooker.bundle.reader import BundleReader
from onlooker.observed.run import Run


def _acts() -> Iterator[Act]:
    for number in count():
        module = f"m{number}.py"
        yield Write(module, f"def f():\n    return {number} - 1\n")
        yield Read(module)
        yield Edit(module, " - 1", " + 1")
        yield Shell(f"grep -c return {module} | tee -a counts")


def _row(calls: int, per_turn: int, top: Path) -> list[str]:
    acts = list(islice(_acts(), calls))
    turns = [Together(acts[at : at + per_turn]) for at in range(0, calls, per_turn)]
    scenario = Scenario("a long run", turns, proof=f"test $(grep -c 1 counts) = {calls // 4}")
    result = record(DRIVERS["claude-code"], scenario, top, PINNED / ".bin/claude")
    returned = time.monotonic_ns()
    bundle = BundleReader(result.bundle)
    command = Run.of(bundle).processes.command
    assert command and command.ended
    size = sum(path.stat().st_size for path in result.bundle.glob("segments/*"))
    lasted, waited = command.ended.time - bundle.manifest.started, returned - command.ended.time
    figures = [f"{lasted / 1e9:.0f} s", f"{size / 1e6:.0f} MB", f"{waited / 1e9:.2f} s"]
    return [f"{calls:,}", result.verdict, *figures]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.long_run", description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--per-turn", type=int, default=4, help="calls in each reply of the model")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    options = parser.parse_args()
    print("| Calls | Verdict | The run | Its bundle | From its end to the verdict |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        top = options.keep or Path(scratch)
        os.environ["ONLOOKER_KEY_DIR"] = str(top / "keys")
        for calls in options.calls:
            print("|", " | ".join(_row(calls, options.per_turn, top / str(calls))), "|", flush=True)


main()
