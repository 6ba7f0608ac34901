"""How memory and the verifier's time grow with the size of a run."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench import tools
from bench.workloads import Workload, workloads, writing
from onlooker.bundle.event_batches import Batch, Batches
from onlooker.bundle.reader import BundleReader


class _Cost(NamedTuple):
    seconds: float
    cpu: float
    """In seconds, outside the kernel."""
    kilobytes: int
    output: bytes


def _workloads(times: int) -> Iterator[Workload]:
    yield from (workloads(times)[name] for name in ("small", "many", "large"))
    script = f"for ((i = 0; i < {5000 * times}; i++)); do /bin/true; done"
    yield Workload(f"{5000 * times:,} short processes", script, lambda folder: None)


def _own_memory(pid: int) -> int:
    """In kB. The ring is a mapped file, so it is not counted."""
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])
    return 0


def _record(trial: tools.Trial) -> int:
    """Returns the most memory that the recorder and its guardian held."""
    command = [*tools.recording(trial), *trial.command]
    manifest, most = trial.top / "bundle/manifest.json", 0
    pids: list[int] = []
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, cwd=trial.top / "work", env=trial.environment, stdout=quiet, stderr=quiet
    ) as run:
        while run.poll() is None:
            with contextlib.suppress(OSError, ValueError):
                pids = pids or json.loads(manifest.read_text())["recorder_pids"][:2]
            most = max(most, sum(map(_own_memory, pids)))
            time.sleep(0.02)
    return most


def _command(trial: tools.Trial, verb: str, *options: str) -> _Cost:
    """A server is ended once it serves."""
    peak, is_server = trial.top / "peak", verb == "replay" and not options
    command = ["time", "-qf%M %U", f"-o{peak}", *tools.ONLOOKER, verb, str(trial.top / "bundle")]
    began = time.monotonic()
    # The environment names the folder of the key that sealed it.
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, env=trial.environment, process_group=0
    ) as run:
        assert run.stdout
        output = run.stdout.readline() if is_server else run.stdout.read()
        seconds = time.monotonic() - began
        if is_server and output:
            os.killpg(run.pid, signal.SIGINT)
    if run.returncode and not (is_server and output):
        raise SystemExit(f"{verb} failed")
    kilobytes, cpu = peak.read_text().split()
    return _Cost(seconds, float(cpu), int(kilobytes), output)


def _megabytes(kilobytes: int) -> str:
    return f"{kilobytes * 1024 / 1e6:.0f} MB"


def rows(times: int) -> Iterator[list[str]]:
    yield [
        "Run",
        "Records",
        "Verdict",
        "`verify`",
        "Its own CPU",
        "Records/s",
        "Recorder",
        "Verifier",
    ]
    for workload in _workloads(times):
        with tools.only_trial(workload) as trial:
            recorder = _record(trial)
            seconds, cpu, verifier, output = _command(trial, "verify", "--json")
            batches = Batches(BundleReader(trial.top / "bundle")).fresh(joins=True)
            count = max(b.events[-1].seq for b in batches if isinstance(b, Batch) and b.events)
        report = json.loads(output)
        word = report["verdict"] + ("" if report["coverage"]["complete"] else ", with gaps")
        speed = [f"{seconds:.1f} s", f"{cpu:.1f} s", f"{round(count / seconds, -3):,.0f}"]
        yield [workload.title, f"{count:,}", word, *speed, *map(_megabytes, (recorder, verifier))]


def first_looks(times: int) -> Iterator[list[str]]:
    """Each command finds no index from an earlier one."""
    yield [f"{10**6 * times:,} writes of 64 B", "Time", "Beside `verify`", "Memory"]
    with tools.only_trial(writing("", 1, 10**6 * times, 64)) as trial:
        trial.run(tools.recording(trial))
        commands = {
            "`verify`": ["verify"],
            "`replay`": ["replay"],
            "`replay --html`": ["replay", "--html", str(trial.top / "page.html")],
            "`query` of the processes": ["query", "SELECT count(*) FROM processes"],
            "`query` of the events": ["query", "SELECT count(*) FROM events"],
        }
        base = 0.0
        for name, command in commands.items():
            shutil.rmtree(trial.top / ".cache", ignore_errors=True)
            seconds, _, memory, _ = _command(trial, *command)
            base = base or seconds
            yield [name, f"{seconds:.1f} s", f"{seconds / base:.1f}x", _megabytes(memory)]
