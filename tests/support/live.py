"""A run that is still going on, for tests that interfere with it."""

import contextlib
import json
import os
import select
import signal
import subprocess
import time
from pathlib import Path

import onlooker
from tests.support import need_root
from tests.support.stage import ONLOOKER


def wait_for(condition, what, patience=120):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


class LiveRun:
    """The script starts once `go` is called, so that a test can prepare."""

    def __init__(self, stage, script, *options):
        need_root()
        self.bundle = stage.fresh("bundle")
        script = f"echo $$; read go; {script}"
        self.process = subprocess.Popen(
            [
                *ONLOOKER,
                "run",
                "--client",
                "none",
                "--out",
                self.bundle,
                *options,
                "--",
                "bash",
                "-c",
                script,
            ],
            cwd=stage.work,
            env=stage.cli_env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.pid = int(self.process.stdout.readline())
        manifest = json.loads((self.bundle / "manifest.json").read_text())
        self.recorder, self.guardian, _ = manifest["recorder_pids"]
        self._pidfds = {pid: os.pidfd_open(pid) for pid in (self.pid, self.recorder, self.guardian)}
        own = Path(f"/proc/{self.pid}/cgroup").read_text().split("0::")[1].strip()
        mounts = Path("/proc/mounts").read_text().splitlines()
        self.cgroup = Path(next(line.split()[1] for line in mounts if " cgroup2 " in line) + own)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        for pid in (self.recorder, self.guardian):
            self.signal(pid, signal.SIGCONT)
        self.signal(self.pid, signal.SIGKILL)
        self.process.stdout.close()
        self.process.wait()
        for pidfd in self._pidfds.values():
            os.close(pidfd)

    def go(self):
        self.process.stdin.close()

    def signal(self, pid, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._pidfds[pid], number)

    def await_end(self, pid):
        select.select([self._pidfds[pid]], [], [])

    def is_frozen(self):
        return "frozen 1" in (self.cgroup / "cgroup.events").read_text()

    def result(self):
        code = self.process.wait()
        result = onlooker.verify(self.bundle)
        assert code == result.exit_code
        return result
