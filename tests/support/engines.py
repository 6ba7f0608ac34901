"""Debian's Docker and podman, unpacked and not installed, in namespaces of our own."""

import contextlib
import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from onlooker.recorder.kernel.cgroup import folder_named
from tests.support import ROOT, need_program
from tests.support.daemon import own_cgroup, public_stage
from tests.support.live import wait_for

NEWER = ("docker.io", "docker-cli", "docker-compose", "containerd")
BORROWED = ("/usr", "/etc/alternatives")
SOCKET = "unix:///run/test-docker.sock"
# What the engines write to the usual places stays in memory. They have loopback alone, and take
# our cgroup for the top one.
PREPARE = """
    for folder in /run /var/lib /dev/shm; do mount -t tmpfs -o mode=755 none $folder; done
    for name in etc opt; do
        mkdir -p /run/$name/upper /run/$name/work
        mount -t overlay none -o lowerdir=/$name,upperdir=/run/$name/upper,workdir=/run/$name/work \
            /$name
    done
    mkdir /run/cgroups; mount --bind "$1" /run/cgroups; mount --bind "$2" /sys/fs/cgroup
    mount --bind -o ro /proc/sys /proc/sys
    rm -rf /etc/docker /etc/containers; mkdir /etc/containers
    echo '{"default": [{"type": "insecureAcceptAnything"}]}' > /etc/containers/policy.json
    ip link set lo up
    echo; read end
"""


def unpacked(name, packages, suite=None):
    """From this host's release of Debian, or from the `suite` at the same mirror."""
    need_program("apt-get", "runc", "nsenter", "ip")
    if not (folder := ROOT / ".cache" / name).exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as downloads:
            apt = ["apt-get", "-qq", *(_options_for(suite, Path(downloads)) if suite else ())]
            if suite:
                subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", *packages], cwd=downloads, check=True)
            for archive in Path(downloads).glob("*.deb"):
                subprocess.run(["dpkg-deb", "-x", archive, f"{downloads}/tree"], check=True)
            os.rename(f"{downloads}/tree", folder)
    return folder / "usr"


def debian_mirror():
    asked = ["apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)"]
    mirrors = subprocess.check_output(asked, text=True).split()
    return next(each for each in mirrors if each.endswith("/debian/"))


def _options_for(suite, folder):
    """They leave the host's own lists alone."""
    mirror, keyring = debian_mirror(), "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "list").write_text(f"deb [signed-by={keyring}] {mirror} {suite} main\n")
    (folder / "lists/partial").mkdir(parents=True)
    places = {"Etc::SourceList": folder / "list", "Etc::SourceParts": "-", "Cache": folder}
    places |= {"State::Lists": folder / "lists", "State::status": os.devnull}
    return [f"-oDir::{name}={value}" for name, value in places.items()]


class Machine:
    def __init__(self, stage, usr, pid, cgroup):
        self.stage, self.usr, self.cgroup = stage, usr, cgroup
        variables = [f"PATH={usr}/bin:{usr}/sbin:/usr/sbin:/usr/bin:/sbin:/bin"]
        variables += [f"LD_LIBRARY_PATH={each}" for each in usr.glob("lib/*-linux-gnu")]
        variables += [f"DOCKER_HOST={SOCKET}"]
        self.enter = ["nsenter", "-t", str(pid), "-m", "-n", f"--wdns={stage.work}", "env"]
        self.enter += variables
        self.docker = [usr / "bin/docker", "-H", SOCKET]
        self.podman = [usr / "bin/podman", "--cgroup-manager=cgroupfs", "--events-backend=none"]
        self.podman += ["--runtime", "runc", "--conmon", usr / "bin/conmon"]
        self.root, self._network = f"/proc/{pid}/root", f"/proc/{pid}/ns/net"

    def __call__(self, *command, **options):
        usual = {"capture_output": True, "text": True, "env": self.stage.cli_env, "input": ""}
        return subprocess.run([*self.enter, *map(str, command)], **usual | options)

    @contextlib.contextmanager
    def network(self):
        """Put this thread in its network, where a container with the host's finds our servers."""
        libc = ctypes.CDLL(None)
        with open("/proc/thread-self/ns/net") as ours, open(self._network) as its:
            assert libc.setns(its.fileno(), 0) == 0
            try:
                yield
            finally:
                libc.setns(ours.fileno(), 0)

    def options(self, name):
        limits = ["--pids-limit=-1", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
        own = ["--network=none", f"--cgroup-parent=/{name}", "--pull=never"]
        return [*limits, *own, "-w", "/task", "-e", "HOME=/home/agent"]

    def load(self, engine, folder, name, *changes):
        archive = self.stage.fresh("image")
        subprocess.run(["tar", "-cf", archive, "-C", folder, "."], check=True)
        done = self(*engine, "import", *(f"-c={change}" for change in changes), archive, name)
        assert done.returncode == 0, done.stderr


@contextlib.contextmanager
def docker_running(stage, usr):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as held:
        folder, name = held.enter_context(own_cgroup())
        holder = ["unshare", "--mount", "--net", "sh", "-ec", PREPARE, "sh"]
        holder += [folder_named("/"), folder]
        holder = held.enter_context(subprocess.Popen(holder, **pipes))
        assert holder.stdout.readline()
        machine = Machine(stage, usr, holder.pid, name)
        options = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--log-level=error"]
        options += ["--cgroup-parent=/engine", "--exec-opt=native.cgroupdriver=cgroupfs"]
        command = [*machine.enter, usr / "sbin/dockerd", *machine.docker[1:], *options]
        engine = held.enter_context(subprocess.Popen(command, env=stage.env))
        held.callback(engine.terminate)
        wait_for(lambda: engine.poll() or not machine(*machine.docker, "ps").returncode, "dockerd")
        yield machine


@contextlib.contextmanager
def docker_with_compose(files=None, programs=()):
    """Debian 13's, since harnesses refuse Debian 12's as too old.

    Its image `sandbox` has those `files` in /task, and needs the host's `BORROWED` folders.
    With `programs`, the image `standalone` has copies of those instead.
    """
    with public_stage() as stage:
        usr = unpacked("newer-docker", NEWER, "trixie")
        (stage.home / ".docker").mkdir()
        (stage.home / ".docker/cli-plugins").symlink_to(usr / "libexec/docker/cli-plugins")
        top = stage.fresh("image")
        for name in ("usr", "etc", "task", "tmp", "var/tmp", "root"):
            (top / name).mkdir(parents=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (top / name).symlink_to(f"usr/{name}")
        (top / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n")
        (top / "etc/os-release").write_text(Path("/etc/os-release").read_text())
        for name, text in (files or {}).items():
            (top / "task" / name).write_text(text)
        with docker_running(stage, usr) as machine:
            machine.load(machine.docker, top, "sandbox", "ENV PATH=/usr/bin", "WORKDIR /task")
            if programs:
                _install(programs, top)
                machine.load(
                    machine.docker, top, "standalone", "ENV PATH=/usr/bin", "WORKDIR /task"
                )
            yield machine


def _install(programs, top):
    """With their libraries."""
    paths = [f"/usr/bin/{name}" for name in programs]
    needed = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *paths], text=True))
    for path in {*paths, *needed}:
        (copy := top / "usr" / path.removeprefix("/usr")[1:]).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, copy)
    if "python3" in programs:
        library = Path("/usr/lib", Path("/usr/bin/python3").resolve().name)
        shutil.copytree(library, top / library.relative_to("/"), symlinks=True)
