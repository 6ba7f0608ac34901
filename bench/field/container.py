"""Where strangers' commands run. It has two walls.

The outer is a root folder in memory, with the host's /usr and the agents' installs read-only and no
network. The recorder works there. The inner is Onlooker's cage, which hides the recorder's folders,
drops root and sets the limits.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import onlooker
from bench.accuracy.driver import PINNED
from bench.agents.installs import installed

PROJECT = Path(__file__).parents[2]
MIRRORS, OUT = Path("/bench/mirrors"), Path("/bench/out")
CLAUDE, HOME, USER = "/opt/claude-code/claude", "/home/agent", 61000
WRITABLE = ("/Users", "/app", "/data", "/home", "/workspace")
PACKAGES = "/usr/local/lib/python3.11/dist-packages"
_REQUIREMENTS = (
    "pytest pytest-cov mock numpy pandas requests pyyaml six jinja2 attrs flask distro docopt toml"
    " botocore s3transfer deprecated oauthlib requests-oauthlib jmespath beautifulsoup4"
    " py-algorand-sdk docstring-parser semantic-version tabulate executing bitarray blosc"
)
_SETTINGS = ("alternatives", "ld.so.cache", "os-release", "ssl/openssl.cnf", "python3.11")
FILES = {
    "passwd": f"root:x:0:0::/root:/bin/sh\nagent:x:{USER}:{USER}::{HOME}:/bin/bash\n",
    "group": f"root:x:0:\nagent:x:{USER}:\n",
    "gitconfig": "[user]\nname = agent\nemail = agent@example.invalid\n",
    "hosts": "",
    "resolv.conf": "",
}
_PROOF = r"""
fail() { echo "$1"; exit 1; }
[ "$(id -u)" != 0 ] || fail "it is root"
grep -q '^CapBnd:\s*0*$' /proc/self/status || fail "it may have capabilities"
[ "$(awk 'NR > 2 {print $1}' /proc/net/dev)" = lo: ] || fail "it has a network"
awk '$4 ~ /^rw/ && $3 !~ /^(tmpfs|proc|devpts)$/' /proc/mounts | grep . && fail "that is writable"
find /bench /sys /run /root "$1" -mindepth 1 ! -type d 2>&- | grep . && fail "that is visible"
find / -path /proc -prune -o -path /usr -prune -o -type s -print 2>&- | grep . && fail "a socket"
[ "$(ls -d /proc/[0-9]* | wc -l)" -lt 9 ] || fail "it sees other processes"
exit 0
"""


def enter(mirrors: Path, out: Path, arguments: Sequence[str]) -> None:
    """Run Python with these arguments inside the outer wall."""
    mini = installed("mini-swe-agent").parent.resolve()
    python = (mini / "bin/python").resolve().parents[1]
    shown = {Path(path): path for path in ("/usr", *(f"/etc/{name}" for name in _SETTINGS))}
    shown |= {path: str(path) for path in (PROJECT, Path(sys.prefix), mini, python)}
    shown |= {mirrors: str(MIRRORS), (PINNED / ".bin/claude").resolve(): CLAUDE}
    wall = ["bwrap", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--die-with-parent"]
    wall += ["--new-session", "--cap-add", "ALL", "--dev", "/dev", "--proc", "/proc"]
    wall += ["--bind", "/sys", "/sys", "--bind", str(out), str(OUT), "--tmpfs", "/tmp"]
    for path, place in shown.items():
        wall += ["--ro-bind-try", str(path), place]
    for name in ("bin", "sbin", "lib", "lib64"):
        wall += ["--symlink", f"usr/{name}", f"/{name}"]
    wall += ["--tmpfs", "/usr/local", "--ro-bind", str(packages()), PACKAGES]
    wall += ["--symlink", "/usr/bin/python3", "/usr/local/bin/python"]
    wall += ["--symlink", str(mini / "bin/mini"), "/usr/local/bin/mini", "--chdir", str(PROJECT)]
    env = {"PATH": "/usr/bin", "HOME": str(OUT / "home"), "ONLOOKER_KEY_DIR": str(OUT / "key")}
    subprocess.run([*wall, sys.executable, *arguments], env=env, check=True)


def packages() -> Path:
    """What the tasks' code most often imports."""
    if not (folder := PROJECT / ".cache/field-packages").exists():
        install = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--compile-bytecode"]
        where = ["--python", "/usr/bin/python3", "--target", str(folder)]
        subprocess.run([*install, *where, *_REQUIREMENTS.split()], check=True)
    return folder


def prepare() -> None:
    """Once, inside the outer wall. Nothing is replayed unless the walls prove to hold."""
    for name, text in FILES.items():
        Path("/etc", name).write_text(text)
    folders = ["/", "/usr/local", "-xdev", "-type", "d", "-perm", "700", "-fstype", "tmpfs"]
    subprocess.run(["find", *folders, "-exec", "chmod", "755", "{}", "+"], check=True)
    with fresh_folders():
        shutil.rmtree(top := OUT / f"proof-{os.getpid()}", ignore_errors=True)
        result = record(["bash", "-c", _PROOF, "proof", str(PROJECT / "daemon")], HOME, {}, top)
    if result.command.exit_code != 0:
        sys.exit(f"the container is not sealed: {(top / 'output').read_text()}")
    shutil.rmtree(top)


@contextlib.contextmanager
def fresh_folders() -> Iterator[None]:
    for folder in (*WRITABLE, HOME):
        os.mkdir(folder)
    try:
        yield
    finally:
        for folder in WRITABLE:
            shutil.rmtree(folder)


def _own_folders() -> Iterator[Path]:
    """All of the project's but its cache, which has the agents."""
    return (each for each in PROJECT.iterdir() if each.is_dir() and each.name != ".cache")


def record(
    command: Sequence[str], cwd: str, env: Mapping[str, str], top: Path
) -> onlooker.Verification:
    subprocess.run(["chown", "-hR", "agent:", *WRITABLE], check=True)
    top.mkdir()
    path = f"/usr/local/bin:/usr/bin:/bin:{PACKAGES}/bin"
    with open(os.devnull) as nothing, open("/tmp/output", "w") as output:
        result = onlooker.run(
            command,
            out=top / "bundle",
            cwd=cwd,
            env={"HOME": HOME, "PATH": path, "SHELL": "/bin/bash", "LANG": "C.UTF-8", **env},
            user="agent",
            cpus=1,
            memory=1 << 30,
            pids=256,
            timeout=240,
            writable=WRITABLE,
            hide=["/bench", "/sys", *_own_folders(), sys.prefix],
            stdin=nothing,
            stdout=output,
            stderr=output,
        )
    shutil.move("/tmp/output", top / "output")
    return result
