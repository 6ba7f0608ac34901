"""Does `check-go` say the same each time, and how long does it take? Run `python -m bench.go`."""

import argparse
import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import quantiles

from bench import tools
from bench.go_examples import solutions
from onlooker.gocheck.check import staged

CHOSEN = ["ledger/actor", "logline/line-copied"]


def _caged(folder: Path, spec: Path) -> tuple[str, str]:
    """The verdict and the allocation counts. The seed is fresh each time."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [*tools.ONLOOKER, "check-go", str(folder), "--spec", str(spec), "--json"]
        done = subprocess.run([*command, "--out", f"{scratch}/bundle"], stdout=subprocess.PIPE)
    result = json.loads(done.stdout)
    checks = result["go"]["checks"]
    failed = [check["name"] for check in checks if check["outcome"] == "failed"]
    counts = [
        f"{name.removesuffix('.allocations')} {count}"
        for check in checks
        for name, count in check["figures"].items()
        if name.endswith(".allocations")
    ]
    verdict = " ".join([result["verdict"], *failed])
    return verdict, ", ".join(counts)


def _bare(folder: Path, spec: Path) -> None:
    """The same builds and checks with no cage, no probes and no verdict."""
    with staged(folder, spec, secrets.token_hex(16)) as stage:
        environment = stage.environment | {"TMPDIR": str(stage.workspace)}
        plan = json.dumps(stage.plan).encode()
        subprocess.run(stage.checker, input=plan, env=environment, capture_output=True, check=True)


@contextlib.contextmanager
def _hogs(count: int) -> Iterator[None]:
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def _spread(seconds: list[float]) -> str:
    if len(seconds) < 2:
        return ""
    low, middle, high = quantiles(seconds, method="inclusive")
    return f"{middle:.1f} s ({low:.1f} to {high:.1f}), at most {max(seconds):.1f}"


def _tally(seen: Counter[str]) -> str:
    return "; ".join(f"{what}: {count} of {seen.total()}" for what, count in seen.most_common())


def _row(name: str, runs: int, bare_runs: int) -> str:
    solution = solutions()[name]
    verdicts, counts = Counter[str](), Counter[str]()
    caged, bare = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = solution.lay_out(Path(scratch, "solution"))
        with staged(folder, solution.spec, secrets.token_hex(16)):
            pass  # the build cache is warm from here on
        for number in range(runs):
            start = time.monotonic()
            verdict, allocations = _caged(folder, solution.spec)
            caged.append(time.monotonic() - start)
            verdicts[verdict] += 1
            counts[allocations] += 1
            print(f"{name}: {verdict}; {allocations}; {caged[-1]:.2f} s", file=sys.stderr)
            if number * bare_runs % runs < bare_runs:  # spread evenly among the others
                start = time.monotonic()
                _bare(folder, solution.spec)
                bare.append(time.monotonic() - start)
    return (
        f"| {name} | {_tally(verdicts)} | {_tally(counts)} | {_spread(caged)} | {_spread(bare)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.go", description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--bare", type=int, default=10, help="runs without the cage")
    parser.add_argument("--hogs", type=int, nargs="+", default=[0, os.cpu_count() or 1])
    parser.add_argument("--only", nargs="+", choices=solutions(), default=CHOSEN, metavar="NAME")
    options = parser.parse_args()
    for hogs in options.hogs:
        print(f"\nBeside {hogs} busy loops:\n")
        print("| Solution | Verdict | Allocations | `check-go` | Bare |\n|---|---|---|---|---|")
        with _hogs(hogs):
            for name in options.only:
                print(_row(name, options.runs, options.bare), flush=True)


if __name__ == "__main__":
    main()
