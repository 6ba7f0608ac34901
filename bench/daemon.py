"""The daemon's figures, for docs/daemon.md. Run it as root with `python -m bench.daemon`."""

import argparse
import contextlib
import multiprocessing
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import onlooker
from bench.daemon_host import Holdings, Served, serving, until
from bench.tools import ONLOOKER
from onlooker.api.control import Daemon
from onlooker.recorder.channel import Channel

Row = list[str]
_ENV = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
_WRITES, _PROGRAMS = 1009, 11
_RECENT = 11
"""Seconds after which most looks of the live judge leave a process out."""
_WORK = f"""
    echo $$; read go
    for ((i = 0; i < {_WRITES}; i++)); do
        echo "$0 $i"; ((i % 100)) || /bin/sleep 0.1
    done > "$0.txt"
"""
_CLOCK = ["bash", "-c", "echo $EPOCHREALTIME"]
_ENTER = ["sh", "-c", 'echo 0 > "$0/cgroup.procs"; exec "$@"']


def _spread(seconds: list[float]) -> str:
    return f"{1000 * median(seconds):.0f} ms, at most {1000 * max(seconds):.0f}"


def _held(holdings: Holdings) -> str:
    return (
        f"{holdings.memory / 1e6:.1f} MB, {holdings.descriptors} descriptors,"
        f" {holdings.entries} map entries, {holdings.threads} threads"
    )


def _settled(daemon: Served) -> Holdings:
    until(lambda: not daemon.metric("onlooker_runs_open") and len(daemon.processes()) <= 3)
    time.sleep(1.5)  # for the spare rings
    return daemon.holdings()


def idle(daemon: Served, seconds: float) -> Iterator[Row]:
    holdings, before, began = _settled(daemon), daemon.processor_seconds(), time.monotonic()
    while (left := began + seconds - time.monotonic()) > 0:
        daemon.metric("onlooker_runs_open")
        time.sleep(min(left, 15))
    share = (daemon.processor_seconds() - before) / (time.monotonic() - began)
    kernel = f"and {holdings.kernel_memory / 1e6:.0f} MB of maps in the kernel"
    yield ["Idle: memory, ring aside", f"{holdings.memory / 1e6:.0f} MB, {kernel}"]
    yield ["Idle: of one core, scraped every 15 s", f"{share:.2%}"]


def _began_after(command: list[str], folder: Path) -> float:
    launched = time.time()
    done = subprocess.run(command, cwd=folder, env=_ENV, capture_output=True, check=True)
    return float(done.stdout) - launched


def _daemons_share(daemon: Served, folder: Path) -> float:
    """From the caller's connecting to its command's first line."""
    connect, connected = Daemon.connect, []

    def noted(client: Daemon) -> Channel:
        connected.append(time.time())
        return connect(client)

    with mock.patch.object(Daemon, "connect", noted), (daemon.top / "clock").open("w+") as clock:
        socket = daemon.client.socket
        onlooker.run(_CLOCK, client="none", socket=socket, cwd=folder, env=_ENV, stdout=clock)
        clock.seek(0)
        return float(clock.read()) - connected[0]


def start(daemon: Served, rounds: int) -> Iterator[Row]:
    folder = daemon.folder("start")

    def contained(name: str) -> float:
        (home := daemon.cgroup / name).mkdir(exist_ok=True)
        return _began_after(["unshare", "-pf", *_ENTER, str(home), *_CLOCK], folder)

    def whole(*options: str) -> float:
        key = f"ONLOOKER_KEY_DIR={daemon.top}/key"
        return _began_after(
            ["env", key, *ONLOOKER, "run", "--client", "none", *options, "--", *_CLOCK], folder
        )

    ways: dict[str, Callable[[], float]] = {
        "bare": partial(_began_after, _CLOCK, folder),
        "daemon": partial(_daemons_share, daemon, folder),
        "unwatched": partial(contained, "other"),
        "watched": partial(contained, "watched"),
        "socket": partial(whole, "--socket", daemon.client.socket),
        "alone": lambda: whole("--out", str(daemon.top / os.urandom(6).hex())),
    }
    taken: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds + 1):
        for name in random.sample(list(ways), len(ways)):
            until(lambda: not daemon.metric("onlooker_runs_open"))
            time.sleep(0.2)
            taken[name].append(ways[name]())

    def added(name: str, peer: str) -> str:
        return _spread([a - b for a, b in zip(taken[name][1:], taken[peer][1:], strict=True)])

    yield ["What the daemon adds to the start of `run`", added("daemon", "bare")]
    yield ["And to a watched container's", added("watched", "unwatched")]
    yield ["All of `onlooker run --socket`, up to the command", added("socket", "bare")]
    yield ["The same without the daemon", added("alone", "bare")]


@contextlib.contextmanager
def _waiting(
    daemon: Served, names: list[str], script: str
) -> Iterator[list[subprocess.Popen[str]]]:
    """A run for each name, from `onlooker run`. The script is given its name as $0."""
    with contextlib.ExitStack() as held:
        runs = []
        for name in names:
            command = [*ONLOOKER, "run", "--socket", daemon.client.socket, "--client", "none"]
            run = subprocess.Popen(
                [*command, "--id", name, "--", "bash", "-c", script, name],
                cwd=daemon.folder(name),
                env=_ENV,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            runs.append(held.enter_context(run))
        yield runs


def _go(run: subprocess.Popen[str]) -> None:
    print(file=run.stdin, flush=True)


def _first_line(run: subprocess.Popen[str]) -> str:
    assert run.stdout
    return run.stdout.readline() or "0"


def _delay(daemon: Served, run: subprocess.Popen[str]) -> float:
    """From telling an agent to break a rule, to the count's rising."""
    series = 'onlooker_violations_total{rule="marked"'
    time.sleep(random.uniform(0, 0.5))
    before, began = daemon.metric(series), time.monotonic()
    _go(run)
    until(lambda: daemon.metric(series) > before, 0.01)
    return time.monotonic() - began


def _delays(daemon: Served, name: str, rounds: int) -> list[float]:
    delays = []
    for number in range(rounds):
        with _waiting(daemon, [f"{name}-{number}"], "echo; read go; echo > a.mark; read") as (run,):
            _first_line(run)
            delays.append(_delay(daemon, run))
    return delays


def delay(daemon: Served, rounds: int) -> Iterator[Row]:
    yield ["From an action to `/metrics`", _spread(_delays(daemon, "delay", rounds))]


def late(daemon: Served, rounds: int) -> Iterator[Row]:
    """The processes stand for those of an hour's builds, and of ten hours'."""
    for count in 5_500, 55_000:
        script = f"""for ((i = 0; i < {count}; i++)); do /bin/true; done; echo
            while read go; do echo > $((i++)).mark; done"""
        with _waiting(daemon, [f"late-{count}"], script) as (run,):
            _first_line(run)
            until(lambda: not daemon.metric("onlooker_lag_seconds"))
            time.sleep(_RECENT)
            # Only the first five findings of one cause are counted one by one.
            delays = [_delay(daemon, run) for _ in range(min(rounds, 5))]
        daemon.client.wait(f"late-{count}")
        yield [f"From an action to `/metrics`, after {count:,} processes", _spread(delays)]


def crowd(daemon: Served, count: int, rounds: int) -> Iterator[Row]:
    names = [f"crowd-{number}" for number in range(count)]
    with _waiting(daemon, names, _WORK) as runs:
        pids = [int(_first_line(run)) for run in runs]
        at_once = sum(row["state"] == "recording" for row in daemon.client.runs(ended=False))
        until(lambda: not daemon.metric("onlooker_lag_seconds"))  # their starts have been judged
        delays = _delays(daemon, "amid", rounds)
        before, began = daemon.processor_seconds(), time.monotonic()
        time.sleep(3)
        share = (daemon.processor_seconds() - before) / (time.monotonic() - began)
        for run in runs:
            _go(run)
    missing = strays = verified = 0
    for name, pid in zip(names, pids, strict=True):
        verified += daemon.client.wait(name).verified
        bundle = onlooker.open_bundle(daemon.top / "spool" / name)
        events = list(bundle.events())
        family = {pid, *(row["pid"] for row in events if row.get("parent") == pid)}
        strays += sum(row["pid"] not in family for row in events)
        lines = bundle.content(f"{name}.txt", use_disk=False).read().decode().splitlines()
        wanted = {f"{name} {number}" for number in range(_WRITES)}
        strays += len(set(lines) - wanted)
        missing += len(wanted - set(lines))
        missing += abs(1 + _PROGRAMS - sum(row["kind"] == "exec" for row in events))
    lost = missing + int(daemon.metric("onlooker_events_lost_total"))
    found = f"{verified} verified, {lost} events lost, {strays} in the wrong bundle"
    yield [f"{at_once} runs at once", found]
    yield [f"From an action to `/metrics`, beside {count} waiting runs", _spread(delays)]
    yield [f"Of one core, for {count} waiting runs", f"{share:.0%}"]


def _short_run(daemon: Served, number: int) -> None:
    """In turn by `run`, `attach` and a watched container."""
    folder, script = daemon.folder(f"short-{number}"), "echo x > file; /bin/true"
    if number % 3 == 0:
        socket = daemon.client.socket
        onlooker.run(["sh", "-c", script], client="none", socket=socket, cwd=folder, env=_ENV)
        return
    (home := daemon.cgroup / f"{'other' if number % 3 == 1 else 'watched'}-{number}").mkdir()
    command = [*_ENTER, str(home), "sh", "-c", f"echo; read go; {script}"]
    command, pipe = ["unshare", "-pf"] * (number % 3 == 2) + command, subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True) as agent:
        _first_line(agent)
        if number % 3 == 1:
            daemon.client.attach("pid", agent.pid, client="none")
    until(lambda: len(daemon.client.runs(ended=False)) < 4)  # so that the judges keep up
    until(lambda: not any(path.is_dir() for path in home.iterdir()))
    home.rmdir()


def churn(daemon: Served, count: int) -> Iterator[Row]:
    before = daemon.metric('onlooker_runs_total{verdict="verified"')
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        done = 0
        for goal in (count // 10, count // 2, count):
            list(pool.map(partial(_short_run, daemon), range(done, goal)))
            holdings, done = _settled(daemon), goal
            verified = daemon.metric('onlooker_runs_total{verdict="verified"') - before
            yield [f"After {goal:,} short runs, {verified:,.0f} verified", _held(holdings)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.daemon", description=__doc__)
    names = ["idle", "start", "delay", "late", "crowd", "churn"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--seconds", type=float, default=60, help="of idling")
    parser.add_argument("--at-once", type=int, default=100)
    parser.add_argument("--short-runs", type=int, default=2000)
    options = parser.parse_args()
    parts: dict[str, Callable[[Served], Iterator[Row]]] = {
        "idle": lambda daemon: idle(daemon, options.seconds),
        "start": lambda daemon: start(daemon, options.rounds),
        "delay": lambda daemon: delay(daemon, options.rounds),
        "late": lambda daemon: late(daemon, options.rounds),
        "crowd": lambda daemon: crowd(daemon, options.at_once, options.rounds),
        "churn": lambda daemon: churn(daemon, options.short_runs),
    }
    print("| | Measured |\n|---|---|")
    for name in options.only:
        with serving() as daemon:
            for row in parts[name](daemon):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
