"""A daemon for a benchmark, and what it holds of the host."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.tools import ONLOOKER
from onlooker.api.control import Daemon
from onlooker.recorder import guardian, peer_credentials
from onlooker.recorder.kernel import bpf, cgroup

RULE = {"id": "marked", "when": "file", "if": 'file.path.endsWith(".mark")', "severity": "high"}
_MAP_BY_ID = 14
_TABLES = {"1", "11", "12", "13"}  # hashes, tries, and maps of maps
_RING = "27"
_REGION = re.compile(r"(?ms)^[0-9a-f]+-(?:\S+ +){5}(.*?)$.*?^Rss: +(\d+).*?^Anonymous: +(\d+)")


@dataclass(frozen=True)
class Holdings:
    memory: int
    """Resident in the daemon's processes, ring aside. A file that they share counts once."""
    kernel_memory: int
    descriptors: int
    entries: int
    threads: int


@dataclass(frozen=True)
class Served:
    top: Path
    cgroup: Path
    """Those below it whose names start with `watched` are."""
    pid: int
    metrics: str

    @property
    def client(self) -> Daemon:
        return Daemon(self.top / "socket")

    def folder(self, name: str) -> Path:
        (folder := self.top / "work" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def metric(self, series: str) -> float:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics}/metrics") as answer:
            lines = answer.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series))

    def processes(self) -> list[int]:
        pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
        parents = {pid: peer_credentials.parent_of(pid) for pid in pids}
        family = [self.pid]
        for member in family:
            family += [pid for pid, parent in parents.items() if parent == member]
        return family

    def processor_seconds(self) -> float:
        threads = (path for pid in self.processes() for path in Path(f"/proc/{pid}/task").iterdir())
        return sum(int((path / "schedstat").read_text().split()[0]) for path in threads) / 1e9

    def holdings(self) -> Holdings:
        pids = self.processes()
        infos = [
            dict(re.findall(r"(\w+):\s+(\w+)", peer_credentials.proc(f"{pid}/fdinfo/{name}")))
            for pid in pids
            for name in _listed(f"/proc/{pid}/fd")
        ]
        maps = {i["map_id"]: i for i in infos if i.get("map_type", _RING) != _RING}.values()
        return Holdings(
            memory=_resident(pids),
            kernel_memory=sum(int(info["memlock"]) for info in maps),
            descriptors=len(infos),
            entries=sum(_entries(info) for info in maps if info["map_type"] in _TABLES),
            threads=sum(len(_listed(f"/proc/{pid}/task")) for pid in pids),
        )


def _listed(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder)
    return []


def _resident(pids: list[int]) -> int:
    own, files = 0, Counter[str]()
    for pid in pids:
        mapped = Counter[str]()
        for name, resident, anonymous in _REGION.findall(peer_credentials.proc(f"{pid}/smaps")):
            own += int(anonymous)
            mapped[name] += (int(resident) - int(anonymous)) * ("bpf-map" not in name)
        files |= mapped
    return 1024 * (own + files.total())


def _entries(info: dict[str, str]) -> int:
    table = bpf.Map(bpf.call(_MAP_BY_ID, "I", int(info["map_id"])))
    try:
        keys, size = table.keys(int(info["key_size"])), int(info["value_size"])
        return sum(table.get(key, size) is not None for key in keys)
    finally:
        os.close(table.fd)


def until(condition: Callable[[], object], pause: float = 0.02) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("the daemon did not get there in ten minutes")
        time.sleep(pause)


@contextlib.contextmanager
def serving(
    more: dict[str, str] | None = None, variables: dict[str, str] | None = None
) -> Iterator[Served]:
    """With the default settings, one rule more, one watch pattern, and `more` settings."""
    with contextlib.ExitStack() as held:
        top = Path(held.enter_context(tempfile.TemporaryDirectory()))
        name = f"{cgroup.name_of('self').rstrip('/')}/bench-{os.urandom(6).hex()}"
        (own := cgroup.folder_named(name)).mkdir()
        held.callback(guardian.remove_cgroup, str(own))
        held.callback((own / "cgroup.kill").write_text, "1")
        settings = {
            "socket": "socket",
            "spool": "spool",
            "metrics": "127.0.0.1:0",
            "rules": ["rules.yaml"],
            "container_files": [],
            "watch": [{"cgroup": f"{name}/watched*", "client": "none"}],
        }
        (top / "rules.yaml").write_text(json.dumps([RULE]))
        (top / "daemon.yaml").write_text(json.dumps(settings | (more or {})))
        command = [*ONLOOKER, "daemon", "--config", str(top / "daemon.yaml")]
        with (log := top / "log").open("w") as output:
            env = {"ONLOOKER_KEY_DIR": str(top / "key"), **(variables or {})}
            process = held.enter_context(subprocess.Popen(command, stdout=output, env=env))
        held.callback(process.terminate)
        until(lambda: "\n" in log.read_text() or process.poll() is not None)
        if process.returncode is not None:
            raise SystemExit("the daemon did not start")
        yield Served(top, own, process.pid, json.loads(log.read_text().split("\n")[0])["metrics"])
