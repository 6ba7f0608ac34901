"""Installing the daemon as a systemd service."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import onlooker
from onlooker.errors import HostError
from onlooker.service.config import DEFAULT_FILE

_UNITS = ("onlooker.socket", "onlooker.service")
_USUAL_PROGRAM = "/usr/local/bin/onlooker"
_JUDGE = 'u onlooker - "Onlooker\'s judges"\n'


def install(root: Path | None, start: bool) -> Iterator[str]:
    """Gives each step as it is done. With `root`, only the files are written, below it."""
    if root is None and os.geteuid() != 0:
        raise HostError("installing the service needs root: run this with sudo")
    if root is None and not os.path.isdir("/run/systemd/system"):
        raise HostError("systemd is not running here; --root DIR only writes the files")
    package = Path(onlooker.__file__).resolve().parent
    shipped = (
        package / "systemd" if (package / "systemd").is_dir() else package.parents[1] / "systemd"
    )
    program = f"{_quoted(sys.executable)} -I -m onlooker"
    files = {
        f"/etc/systemd/system/{unit}": (shipped / unit).read_text().replace(_USUAL_PROGRAM, program)
        for unit in _UNITS
    }
    code = (package, Path(sys.prefix).resolve())
    if any(place.is_relative_to(hidden) for place in code for hidden in ("/tmp", "/var/tmp")):
        files = {name: text.replace("PrivateTmp=yes\n", "") for name, text in files.items()}
        yield "warning: Onlooker is in a temporary folder, so the service gets no private one"
    files["/etc/sysusers.d/onlooker.conf"] = _JUDGE
    files[DEFAULT_FILE] = (shipped / "daemon.yaml").read_text()
    for name, text in files.items():
        path = Path(root or "/", name.lstrip("/"))
        if name == DEFAULT_FILE and path.exists():
            yield f"kept {path}"
            continue
        path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o644)
        yield f"wrote {path}"
    for place in dict.fromkeys(filter(None, map(_unsafe, code))):
        yield f"warning: root will run code from {place}, which another user can change"
    if root is None:
        if shutil.which("systemd-sysusers"):
            yield _run("systemd-sysusers", "onlooker.conf")
        yield _run("systemctl", "daemon-reload")
    if root is None and start:
        yield _run("systemctl", "enable", "--now", "onlooker.socket")
        yield _run("systemctl", "enable", "onlooker.service")
        yield _run("systemctl", "restart", "onlooker.service")


def _quoted(path: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", path).replace("%", "%%")
    return f'"{escaped}"' if re.search(r"[\s\"'\\]", path) else escaped


def _unsafe(path: Path) -> Path | None:
    """The outermost folder on the way that is not root's."""
    return next((p for p in reversed([path, *path.parents]) if p.stat().st_uid != 0), None)


def _run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise HostError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return f"ran {' '.join(command)}"
