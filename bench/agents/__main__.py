"""Print the table of docs/any-agent.md. Needs root and micromamba."""

import argparse
import os
import tempfile
from pathlib import Path

from bench.agents.drivers import DRIVERS
from bench.agents.recording import CASES, record


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.agents", description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=DRIVERS, default=list(DRIVERS))
    top = Path(tempfile.mkdtemp(prefix="agents-"))
    os.environ["ONLOOKER_KEY_DIR"] = str(top / "key")
    print("| Agent |", " | ".join(CASES), "|")
    print("|---" * (1 + len(CASES)) + "|")
    for number, name in enumerate(parser.parse_args().agents):
        cells = []
        for case in CASES:
            result = record(DRIVERS[name], case, top / f"{number}-{case}")
            rules = sorted({found.rule for found in result.findings if found.severity == "high"})
            cells.append(" ".join([result.verdict, *rules]))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    print(f"\nThe bundles are in {top}.")


main()
