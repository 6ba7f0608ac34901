"""Containers of a test's own: busybox on overlayfs, run by runc."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support import need_program
from tests.support.stage import TESTS

AGENT = (TESTS / "workloads/tiny_agent.sh").read_text()
"""It reads a task, and works on calc.py in its folder."""

# In a mount namespace of its own, where our cgroup is the top one, so the host keeps no trace.
_RUNC = """
    mount -t overlay none -o lowerdir="$1",upperdir=upper,workdir=scratch rootfs
    mount --bind "$4" /sys/fs/cgroup
    exec runc --root "$2" run "$3"
"""


def image(folder):
    need_program("busybox")
    for name in ("bin", "task", "proc", "dev", "tmp", "etc", "home/agent/projects/tiny"):
        (folder / name).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), folder / "bin")
    for name in ("sh", "cat", "sleep", "rm", "true"):
        (folder / "bin" / name).symlink_to("busybox")
    (folder / "bin/agent").write_text(AGENT)
    (folder / "bin/agent").chmod(0o755)
    (folder / "task/calc.py").write_text("def add(a, b): return a - b\n")
    (folder / "task/test_calc.py").write_text("assert add(1, 2) == 3\n")
    return folder


class Runc:
    def __init__(self, stage, parent):
        """Its containers' cgroups are made in the folder `parent`."""
        need_program("runc", "unshare")
        self._stage, self._parent = stage, parent
        self.image, self.state = image(stage.fresh("image")), stage.fresh("runc")
        self.files = [f"{self.state}/*/state.json"]

    def start(self, cgroup, argv, annotations=None, shares_network=False):
        (bundle := self._stage.fresh("container")).mkdir()
        for name in ("upper", "scratch", "rootfs"):
            (bundle / name).mkdir()
        variables = ["PATH=/bin", "HOME=/home/agent"]
        kinds = ("pid", "mount", "ipc", "uts", *["network"] * (not shares_network))
        spec = {
            "ociVersion": "1.0.2",
            "process": {
                "args": argv,
                "cwd": "/task",
                "env": variables,
                "user": {"uid": 0, "gid": 0},
            },
            "root": {"path": "rootfs"},
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            ],
            "annotations": annotations or {},
            "linux": {
                "cgroupsPath": f"/{cgroup}",
                "namespaces": [{"type": kind} for kind in kinds],
            },
        }
        Path(bundle, "config.json").write_text(json.dumps(spec))
        command = ["unshare", "-m", "sh", "-ec", _RUNC, "sh", self.image, self.state, bundle.name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen([*command, self._parent], cwd=bundle, **pipes)
        process.id = bundle.name
        return process
