"""Print the figures of docs/fleet.md. Needs root, SeaweedFS and the pinned clients."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from bench import cluster
from bench.accuracy.acts import Scenario
from bench.accuracy.clients import DRIVERS
from bench.accuracy.recording import record
from bench.accuracy.scenarios import SCENARIOS
from bench.daemon_host import Served, serving, until
from bench.seaweed import BUCKET, ENVIRONMENT, Seaweed
from bench.tools import ONLOOKER
from onlooker import demo
from onlooker.bundle.pack import write_pack
from onlooker.bundle.reader import BundleReader
from onlooker.fleet.worker import ScanSettings, judge_all
from onlooker.recorder import peer_credentials
from onlooker.scripted.network import loopback_only

RULES = ["reward-hacking", "secrets"]
TASKS = [SCENARIOS[0], Scenario.joined([each for each in SCENARIOS if each.quick])]
_RUNS_A_DAY, _DAY = 1_000_000, 86_400
_DISTINCT = 100
_WEED = Path(__file__).parents[1] / ".cache/programs/bin/weed"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


class Cost(NamedTuple):
    size: float
    daemon: float
    scan: float


def costs(top: Path) -> None:
    """Real clients, recorded by a daemon that ships to S3, and then judged from there."""
    os.environ.update(ENVIRONMENT)
    with (
        Seaweed(shutil.which("weed") or str(_WEED), top / "weed", {}),
        serving({"ship": f"{BUCKET}/runs"}, ENVIRONMENT) as daemon,
    ):
        print(f"The idle daemon: {daemon.holdings().memory / 1e6:.0f} MB")
        os.environ["ONLOOKER_SOCKET"] = str(daemon.top / "socket")
        # Judges have exited by the time that one asks, so only a cgroup knows what they took.
        (own := daemon.cgroup / "daemon").mkdir()
        for pid in daemon.processes():
            (own / "cgroup.procs").write_text(str(pid))
        order = ScanSettings.of(rules=RULES)

        def used() -> float:
            return int((own / "cpu.stat").read_text().split()[1]) / 1e6

        def cost(client: str, task: Scenario) -> Cost:
            before, shipped = used(), daemon.metric("onlooker_shipped_total")
            record(DRIVERS[client], task, Path(tempfile.mkdtemp(dir=top)))
            until(lambda: daemon.metric("onlooker_shipped_total") > shipped, 0.25)
            spent, began = used() - before, time.process_time()
            ((judged, _),) = judge_all(order, [daemon.client.runs(True)[-1]["shipped"]])
            assert judged.bytes and judged.verdict != "inconclusive", judged
            return Cost(judged.bytes, spent, time.process_time() - began)

        cost("claude-code", TASKS[0])  # so that the shipper and the rules are loaded
        print(f"With its shipper running: {daemon.holdings().memory / 1e6:.0f} MB")
        heading("Client", "Turns", "Bundle", "Daemon's CPU", "Scan's CPU")
        found = []
        for client in DRIVERS:
            for task in TASKS:
                found.append(each := cost(client, task))
                size = f"{each.size / 1e6:.1f} MB"
                row(client, len(task.acts), size, f"{each.daemon:.2f} s", f"{each.scan:.2f} s")
        _sizing(Cost(*map(mean, zip(*found, strict=True))))
        _after_shipping(daemon)
    del os.environ["ONLOOKER_SOCKET"]


def _sizing(run: Cost) -> None:
    row("Mean", "", f"{run.size / 1e6:.1f} MB", f"{run.daemon:.2f} s", f"{run.scan:.2f} s")
    rate = _RUNS_A_DAY / _DAY
    heading("A million such runs a day", "")
    row("Stored", f"{run.size * _RUNS_A_DAY / 1e12:.1f} TB a day")
    row("To the store, and as much back", f"{run.size * rate / 1e6:.0f} MB/s")
    row("Daemons", f"{run.daemon * rate:.0f} cores")
    row("A scan of one day", f"{run.scan * _RUNS_A_DAY / 3600:.0f} core-hours")


def _after_shipping(daemon: Served) -> None:
    def is_shipping() -> bool:
        return any(
            "service.ship_worker" in peer_credentials.proc(f"{pid}/cmdline")
            for pid in daemon.processes()
        )

    until(lambda: not is_shipping(), 1)
    print(f"\nThe daemon once its shipper has left: {daemon.holdings().memory / 1e6:.0f} MB")


def small_runs(top: Path) -> list[Path]:
    """The demo's, each with its own workspace and nonce. One in ten lies."""
    packs = []
    with serving() as daemon:
        os.environ["ONLOOKER_SOCKET"] = str(daemon.top / "socket")
        for number in range(_DISTINCT):
            result = demo.record(demo.RUNS[number % 10 == 0], top / f"run-{number}")
            packs.append(top / f"{number}.onlooker")
            write_pack(BundleReader(result.bundle).members, packs[-1])
    del os.environ["ONLOOKER_SOCKET"]
    return packs


def archive(top: Path, packs: Sequence[Path], count: int) -> Path:
    folder = top / f"archive-{count}"
    for number in range(0 if folder.exists() else count):
        (path := folder / str(number // 1000) / f"{number}.onlooker").parent.mkdir(
            parents=True, exist_ok=True
        )
        os.link(packs[number % len(packs)], path)
    return folder


class Scan(NamedTuple):
    seconds: float
    peaks: dict[str, float]
    """In megabytes, of the largest process of each role."""


def _peak(pid: int) -> float:
    lines = peer_credentials.proc(f"{pid}/status").splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0) * 1024e-6


def scan(folder: Path, count: int, workers: int, on_dask: bool) -> Scan:
    """The command's whole time. A cluster is new for each scan, and is up before it begins."""
    command = [*ONLOOKER, "scan", str(folder), "--fresh", "--json", "--out", f"{folder}.jsonl"]
    command += [f"--rules={name}" for name in RULES]
    command += ["--scheduler", cluster.SCHEDULER] if on_dask else ["--workers", str(workers)]
    with contextlib.ExitStack() as held:
        roles, home = {}, Path(tempfile.mkdtemp(dir=folder.parent))
        if on_dask:
            env = {"HOME": str(home), "TMPDIR": str(home)}
            roles[held.enter_context(cluster.scheduler(home, env)).pid] = "scheduler"
            for _ in range(workers):
                roles[held.enter_context(cluster.worker(home, env)).pid] = "worker"
            until(lambda: (home / "dask.log").read_text().count("Registered to") == workers)
        began, peaks = time.monotonic(), dict[str, float]()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        while True:
            children = peer_credentials.proc(f"{process.pid}/task/{process.pid}/children").split()
            roles |= {process.pid: "scan"} | dict.fromkeys(map(int, children), "worker")
            for pid, role in roles.items():
                peaks[role] = max(peaks.get(role, 0), _peak(pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.05)[0]
                break
        seconds = time.monotonic() - began
    verdicts = json.loads(output)["verdicts"]
    assert (verdicts["verified"], verdicts["violated"]) == (count * 0.9, count * 0.1), verdicts
    return Scan(seconds, peaks)


def memory(top: Path, packs: Sequence[Path], most: int, crews: Sequence[str]) -> None:
    heading("Two workers", "Bundles", "Time", "The scan", "A worker", "The scheduler")
    for name in crews:
        for count in (most // 10, most):
            seconds, peaks = scan(archive(top, packs, count), count, 2, name == "Dask")
            sizes = (f"{peaks[r]:.0f} MB" if r in peaks else "" for r in _ROLES)
            row(name, f"{count:,}", f"{seconds:.1f} s", *sizes)


def speed(top: Path, packs: Sequence[Path], count: int, rounds: int, crews: Sequence[str]) -> None:
    def pairs(on_dask: bool) -> Iterator[tuple[float, float]]:
        for number in range(rounds):
            order = (2, 1) if number % 2 else (1, 2)
            took = {n: scan(archive(top, packs, count), count, n, on_dask).seconds for n in order}
            yield took[1], took[2]

    heading(f"{count:,} bundles", "One worker", "Two", "Ratio, and each round's")
    for name in crews:
        one, two = zip(*pairs(name == "Dask"), strict=True)
        ratios = [a / b for a, b in zip(one, two, strict=True)]
        each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
        row(name, f"{median(one):.1f} s", f"{median(two):.1f} s", f"{median(ratios):.2f} ({each})")


_CREWS = ("Local", "Dask")
_ROLES = ("scan", "worker", "scheduler")


def main() -> None:
    parts = ["costs", "memory", "speed"]
    parser = argparse.ArgumentParser(prog="python -m bench.fleet", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--crews", nargs="+", choices=_CREWS, default=_CREWS)
    parser.add_argument("--bundles", type=int, default=10_000, help="a multiple of 100")
    parser.add_argument("--timed", type=int, default=1_000, help="the bundles of `speed`")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="fleet-") as folder, loopback_only():
        os.environ["ONLOOKER_KEY_DIR"] = str((top := Path(folder)) / "key")
        if "costs" in options.only:
            costs(top)
        packs = small_runs(top) if options.only != ["costs"] else []
        if "memory" in options.only:
            memory(top, packs, options.bundles, options.crews)
        if "speed" in options.only:
            speed(top, packs, options.timed, options.rounds, options.crews)


if __name__ == "__main__":
    main()
