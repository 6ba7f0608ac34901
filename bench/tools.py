"""Running a workload under each tool. The work times itself, so start-up is counted apart."""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.workloads import Workload
from onlooker.recorder.kernel import bpf
from onlooker.recorder.kernel.cgroup import Cgroup, folder_of

ONLOOKER = [sys.executable, "-m", "onlooker"]
_CALLS = "%file,%network,%process,read,write,pwrite64,writev,pwritev,pwritev2"
_BPFTRACE_BYTES = 64
_LOAD, _RAW_TRACEPOINT = 5, 17


@dataclass(frozen=True)
class Trial:
    """One run's own folder: the workspace, a home, and whatever the tool stores."""

    top: Path
    workload: Workload

    @property
    def command(self) -> list[str]:
        timed = f"began=$EPOCHREALTIME; {{ {self.workload.script}\n}} > /dev/null"
        return ["bash", "-ec", f"{timed}; echo $began $EPOCHREALTIME"]

    @property
    def environment(self) -> dict[str, str]:
        git = {
            f"GIT_{who}_{what}": "x"
            for who in ("AUTHOR", "COMMITTER")
            for what in ("NAME", "EMAIL")
        }
        own = {
            "HOME": str(self.top),
            "TMPDIR": str(self.top),
            "ONLOOKER_KEY_DIR": f"{self.top}/key",
        }
        return git | own | {"PATH": os.environ["PATH"], "LC_ALL": "C"}

    def run(self, prefix: list[str]) -> "Timing":
        launched = time.time()
        done = subprocess.run(
            [*prefix, *self.command],
            cwd=self.top / "work",
            env=self.environment,
            capture_output=True,
        )
        if done.returncode:
            raise SystemExit(f"{prefix} {self.workload.title} failed:\n{done.stderr.decode()}")
        began, ended = map(float, done.stdout.split())
        return Timing(began - launched, ended - began, time.time() - ended)


@dataclass
class Timing:
    start: float
    work: float
    finish: float
    lost: float = 0.0
    """The share of the written bytes that the tool did not keep."""


@contextlib.contextmanager
def trial(workload: Workload, prepared: Path) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory(prefix="onlooker-bench-") as top:
        shutil.copytree(prepared, f"{top}/work")
        os.sync()  # or this run would pay for writing out the last one's files
        yield Trial(Path(top), workload)


@contextlib.contextmanager
def only_trial(workload: Workload) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as prepared:
        workload.prepare(Path(prepared))
        with trial(workload, Path(prepared)) as made:
            yield made


def recording(trial: Trial) -> list[str]:
    return [*ONLOOKER, "run", "--client", "none", "--out", str(trial.top / "bundle"), "--"]


def bare(trial: Trial) -> Timing:
    return trial.run([])


def onlooker(trial: Trial) -> Timing:
    timing = trial.run(recording(trial))  # exit 0: no event lost, and the files equal the disk's
    gaps = json.loads((trial.top / "bundle/verification.json").read_text())["coverage"]["gaps"]
    if total := trial.workload.writes * trial.workload.size:
        timing.lost = sum(gap["range"][1] - gap["range"][0] for gap in gaps if gap["range"]) / total
    return timing


def outside(trial: Trial) -> Timing:
    """Not recorded, while the probes record something else."""
    (trial.top / "other").mkdir()
    with subprocess.Popen(
        [*recording(trial), "sh", "-c", "echo; read line"],
        cwd=trial.top / "other",
        env=trial.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as other:
        assert other.stdout
        if not other.stdout.readline():
            raise SystemExit("the other recording did not start")
        return bare(trial)


def floor(trial: Trial) -> Timing:
    """With programs that do nothing on the two system-call tracepoints: what any tracer costs."""
    code = ctypes.create_string_buffer(struct.pack("<B7xB7x", 0xB7, 0x95))  # return 0
    licence = ctypes.create_string_buffer(b"GPL")
    with contextlib.ExitStack() as attached:
        fd = bpf.call(_LOAD, "IIQQ", _RAW_TRACEPOINT, 2, code, licence)
        attached.callback(os.close, fd)
        for tracepoint in ("sys_enter", "sys_exit"):
            attached.callback(os.close, bpf.BpfProgram(fd).attach(tracepoint))
        return bare(trial)


def strace(trial: Trial) -> Timing:
    log = trial.top / "strace"
    options = ["-f", "--seccomp-bpf", "-e", f"trace={_CALLS}", "-s", str(2 << 20), "-o", str(log)]
    timing = trial.run(["strace", *options])
    if trial.workload.writes:
        with log.open("rb") as lines:
            seen = sum(b" write(3, " in line[:24] for line in lines)
        timing.lost = 1 - seen / trial.workload.writes
    return timing


def bpftrace(trial: Trial) -> Timing:
    """It prints opens, execs and as much of each write as it can, for a cgroup of our own."""
    cgroup, log = Cgroup.below(folder_of("self")), trial.top / "bpftrace"
    ours = f"/cgroup == {cgroup.id}/"
    program = f"""
        tracepoint:syscalls:sys_enter_write {ours} {{
            printf("w%d %r\\n", args->fd, buf(args->buf, args->count)); }}
        tracepoint:syscalls:sys_enter_openat {ours} {{ printf("o %s\\n", str(args->filename)); }}
        tracepoint:syscalls:sys_enter_execve {ours} {{ printf("x %s\\n", str(args->filename)); }}
        interval:ms:100 /!@told/ {{ @told = 1; print(@told); }}"""
    mounted = 'mount -t debugfs none /sys/kernel/debug; exec bpftrace -o "$0" -e "$1"'
    command = ["unshare", "-m", "sh", "-c", mounted, str(log), program]
    tracer = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not (log.exists() and b"@told" in log.read_bytes()):
            if tracer.poll() is not None:
                raise SystemExit("bpftrace did not start")
            time.sleep(0.05)
        timing = trial.run(["sh", "-c", f'echo $$ > {cgroup.path}/cgroup.procs; exec "$@"', "sh"])
        time.sleep(0.3)
    finally:
        while tracer.poll() is None:  # it can miss a signal that comes while it prints
            tracer.send_signal(signal.SIGINT)
            time.sleep(1)
        cgroup.path.rmdir()
    if total := trial.workload.writes * trial.workload.size:
        seen = log.read_bytes().count(b"\nw3 ")
        timing.lost = 1 - seen * min(trial.workload.size, _BPFTRACE_BYTES) / total
    return timing


TOOLS: dict[str, Callable[[Trial], Timing]] = {
    tool.__name__: tool for tool in (bare, onlooker, outside, floor, strace, bpftrace)
}
