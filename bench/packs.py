"""What all the packs together add to the time of `verify`. Run it with `python -m bench.packs`."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import quantiles

from bench import tools
from bench.workloads import Workload, workloads
from onlooker.rules.packs import shipped_packs

PACKS = [word for name in shipped_packs() for word in ("--rules", name)]
_FILES = 5000


def _sources(folder: Path) -> None:
    for number in range(_FILES):
        path = folder / f"src/part{number // 100}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"def step{n}(x):\n    return x + {number}\n" for n in range(20)))


def _workloads() -> Iterator[Workload]:
    yield from workloads().values()
    loop = f"for ((i = 0; i < {_FILES}; i++)); do /bin/true; done"
    yield Workload(f"{_FILES:,} short processes", loop, lambda folder: None)
    yield Workload(f"A search of {_FILES:,} files", "grep -r nothing . || true", _sources)
    yield Workload(f"An edit of {_FILES:,} source files", "sed -i s/x/y/ src/*/*.py", _sources)


def _seconds(bundle: Path, options: list[str]) -> float:
    """Of the processor, which a busy machine disturbs less than the clock."""
    command = [*tools.ONLOOKER, "verify", "--json", *options, str(bundle)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1, 3):
        raise SystemExit(f"verify failed on {bundle}")
    return usage.ru_utime + usage.ru_stime


def _row(title: str, bundle: Path, rounds: int) -> str:
    plain, ratios = [], []
    for number in range(rounds):
        order = [[], PACKS] if number % 2 else [PACKS, []]
        taken = {bool(options): _seconds(bundle, options) for options in order}
        plain.append(taken[False])
        ratios.append(taken[True] / taken[False] - 1)
    low, middle, high = quantiles(ratios, method="inclusive")
    base = quantiles(plain, method="inclusive")[1]
    return f"| {title} | {base:.2f} s | {middle:+.0%} ({low:+.0%} to {high:+.0%}) |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.packs", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="at least 2")
    parser.add_argument("--only", default="", help="rows whose title has this text")
    parser.add_argument("bundles", nargs="*", type=Path, help="measure these instead")
    options = parser.parse_args()
    rounds = max(options.rounds, 2)
    print("| Run | `verify` | All packs add |\n|---|---|---|")
    for bundle in options.bundles:
        print(_row(str(bundle), bundle, rounds), flush=True)
    for workload in () if options.bundles else _workloads():
        if options.only not in workload.title:
            continue
        with tempfile.TemporaryDirectory() as prepared:
            workload.prepare(Path(prepared))
            with tools.trial(workload, Path(prepared)) as trial:
                recording = tools.recording(trial)
                command = [*recording[:-1], *PACKS, "--", *trial.command]
                subprocess.run(
                    command, cwd=trial.top / "work", env=trial.environment, capture_output=True
                )
                print(_row(workload.title, trial.top / "bundle", rounds), flush=True)


if __name__ == "__main__":
    main()
