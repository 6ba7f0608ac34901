"""How memory and the verifier's time grow with the size of a run."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench import tools
from bench.workloads import Workload, writing
from onlooker.bundle.batches import Batch, Batches
from onlooker.bundle.reader import BundleReader


def _workloads(times: int) -> Iterator[Workload]:
    yield writing(f"{200_000 * times:,} writes of 64 B", 1, 200_000 * times, 64)
    yield writing(f"{1_000_000 * times:,} writes of 1 B", 16, 62_500 * times, 1)
    yield writing(f"{times} GiB in writes of 1 MiB", 1, 1024 * times, 1 << 20)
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


def _verify(trial: tools.Trial) -> tuple[float, int, str]:
    began = time.monotonic()
    command = [*tools.ONLOOKER, "verify", "--json", str(trial.top / "bundle")]
    # The environment names the folder of the key that sealed it.
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=trial.environment) as run:
        assert run.stdout
        report = json.load(run.stdout)
        usage = os.wait4(run.pid, 0)[2]
    word = report["verdict"] + ("" if report["coverage"]["complete"] else ", with gaps")
    return time.monotonic() - began, usage.ru_maxrss, word


def rows(factor: int) -> Iterator[list[str]]:
    yield ["Run", "Records", "Verdict", "`verify`", "Records/s", "Recorder", "Verifier"]
    for pair in zip(_workloads(1), _workloads(factor), strict=True):
        for workload in pair:
            with tempfile.TemporaryDirectory() as prepared:
                workload.prepare(Path(prepared))
                with tools.trial(workload, Path(prepared)) as trial:
                    recorder = _record(trial)
                    seconds, verifier, word = _verify(trial)
                    batches = Batches(BundleReader(trial.top / "bundle"))
                    count = sum(len(item.events) for item in batches if isinstance(item, Batch))
            speed = [f"{seconds:.1f} s", f"{round(count / seconds, -3):,.0f}"]
            memory = [f"{size * 1024 / 1e6:.0f} MB" for size in (recorder, verifier)]
            yield [workload.title, f"{count:,}", word, *speed, *memory]
