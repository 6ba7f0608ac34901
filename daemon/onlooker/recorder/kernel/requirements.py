"""What recording needs from the host. Each check returns what it found, or raises the remedy."""

import os
import platform
import re
import sys
from collections.abc import Callable

from onlooker.errors import HostError

BTF = "/sys/kernel/btf/vmlinux"
_OLDEST_KERNEL = (5, 17)  # for bpf_loop


def kernel_version(parts: int = 2) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:parts]))


def _kernel() -> str:
    release, machine = platform.release(), platform.machine()
    if sys.platform != "linux" or machine not in ("x86_64", "aarch64"):
        raise HostError(f"recording needs Linux on x86-64 or arm64, not {sys.platform} {machine}")
    if kernel_version() < _OLDEST_KERNEL:
        raise HostError(f"recording needs Linux 5.17 or later, and this is {release}")
    return f"Linux {release} on {machine}"


def has_btf() -> bool:
    return os.path.exists(BTF)


def _btf() -> str:
    if has_btf():
        return BTF
    from onlooker.recorder.kernel import bcc

    bcc.library()
    return f"missing, so BCC makes it from {bcc.headers()}"


def _libbpf() -> str:
    from onlooker.recorder.kernel import libbpf

    library = libbpf.library()
    if not libbpf.object_path().exists():
        raise HostError(f"the compiled probes are missing ({libbpf.object_path()}): reinstall")
    return f"version {library.libbpf_major_version()}.{library.libbpf_minor_version()}"


def _cgroup() -> str:
    from onlooker.recorder.kernel import cgroup

    return str(cgroup.folder_of("self"))


CHECKS: dict[str, Callable[[], str]] = {
    "kernel": _kernel,
    "BTF": _btf,
    "libbpf": _libbpf,
    "cgroup2": _cgroup,
}


def require() -> None:
    for check in CHECKS.values():
        check()
