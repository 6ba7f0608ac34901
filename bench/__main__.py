"""Print the tables of docs/performance.md. Needs root."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median, quantiles

from bench import judging, replay, scale, tools, wire
from bench.workloads import Workload, workloads

Timings = dict[str, list[tools.Timing]]


def measure(workload: Workload, names: list[str], rounds: int) -> Timings:
    """Each round runs every tool once. The order is shuffled, since a run affects the next."""
    timings: Timings = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as prepared:
        workload.prepare(Path(prepared))
        for number in range(rounds):
            for name in random.Random(number).sample(names, len(names)):
                given = workload.lighter if name == "strace" and workload.lighter else workload
                with tools.trial(given, Path(prepared)) as trial:
                    timings[name].append(timing := tools.TOOLS[name](trial))
                if given is not workload:
                    timing.work *= workload.writes / given.writes
    return timings


def spread(values: list[float], unit: str) -> str:
    low, middle, high = quantiles(values, method="inclusive")
    return f"{middle:.2f}{unit} ({low:.2f} to {high:.2f})"


def cell(name: str, timings: Timings, workload: Workload) -> str:
    own = timings[name]
    if name == "bare":
        return spread([timing.work for timing in own], " s")
    text = spread([a.work / b.work for a, b in zip(own, timings["bare"], strict=True)], "x")
    if workload.writes and name not in ("outside", "floor"):
        lost = max(timing.lost for timing in own)
        text += f", {lost:.2%} lost" if lost else ", none lost"
    if workload.size >= 1 << 20 and name == "onlooker":
        text += f", {workload.writes * workload.size / median(t.work for t in own) / 1e6:.0f} MB/s"
    return text


def overhead(chosen: list[Workload], names: list[str], rounds: int) -> Iterator[list[str]]:
    yield ["Work", *names, "onlooker's start", "and verdict"]
    for workload in chosen:
        timings = measure(workload, names, rounds)
        ours = timings["onlooker"]
        ends = [median(t.start for t in ours), median(t.finish for t in ours)]
        cells = [cell(name, timings, workload) for name in names]
        yield [workload.title, *cells, *(f"{seconds:.2f} s" for seconds in ends)]


def starting(rounds: int) -> Iterator[list[str]]:
    """`run` loads the judge and the probes side by side, and starts its command after both."""
    scripts = {
        "Python alone": "",
        "Loading the judge": "import onlooker.api.run_setup, onlooker.api.run_steps, onlooker.cli",
        "Loading the probes": "import onlooker.recorder.kernel.probes as p; p.Probes()",
    }
    clock = "\nimport time; print(time.time())"
    taken: dict[str, list[float]] = {name: [] for name in ("`--help`", *scripts, "`run`")}
    for _ in range(rounds):
        began = time.time()
        subprocess.run([*tools.ONLOOKER, "--help"], stdout=subprocess.DEVNULL, check=True)
        taken["`--help`"].append(time.time() - began)
        for name, script in scripts.items():
            command, began = [sys.executable, "-c", script + clock], time.time()
            taken[name].append(float(subprocess.check_output(command)) - began)
        with tools.only_trial(Workload("nothing", ":", lambda folder: None)) as trial:
            taken["`run`"].append(tools.onlooker(trial).start)
    yield list(taken)
    yield [f"{median(times) * 1000:.0f} ms" for times in taken.values()]


def show(rows: Iterable[list[str]]) -> None:
    for number, row in enumerate(rows):
        print("|", " | ".join(row), "|", flush=True)
        if number == 0:
            print("|---" * len(row) + "|")
    print()


def main() -> None:
    parts = [*workloads(), "scale", "judging", "wire", "first-look", "replay", "start"]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    peers = [name for name in tools.TOOLS if name not in ("bare", "onlooker")]
    parser.add_argument("--beside", nargs="*", choices=peers, default=peers)
    parser.add_argument("--rounds", type=int, default=7, help="at least 2")
    parser.add_argument("--times", type=int, default=1, help="their usual size, for the workloads")
    options = parser.parse_args()
    if chosen := [work for name, work in workloads(options.times).items() if name in options.only]:
        show(overhead(chosen, ["bare", "onlooker", *options.beside], max(options.rounds, 2)))
    if "scale" in options.only:
        show(scale.rows(options.times))
    if "judging" in options.only:
        show(judging.rows(options.times, options.rounds))
        show(judging.live_rows(options.rounds))
    if "wire" in options.only:
        show(wire.rows(options.rounds))
    if "first-look" in options.only:
        show(scale.first_looks(options.times))
    if "replay" in options.only:
        show(replay.rows())
    if "start" in options.only:
        show(starting(max(options.rounds, 21)))


main()
