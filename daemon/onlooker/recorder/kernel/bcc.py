"""For kernels without BTF: BCC describes the kernel's structures from its headers.

The probes are then fitted to that description, so they are the same programs on every kernel.
BCC could not compile them itself: it cannot link the callbacks with which they copy large writes.
"""

import ctypes
import hashlib
import os
import platform
import tempfile
from pathlib import Path

from onlooker.errors import HostError
from onlooker.recorder.kernel.bpf import Map

_SOURCE = Path(__file__).with_name("kernel_types.c")
_CACHE = Path("/run/onlooker")  # root's, and emptied by the reboot that a new kernel takes
_NO_BTF = "the kernel has no BTF"


def library() -> ctypes.CDLL:
    try:
        libbcc = ctypes.CDLL("libbcc.so.0")
    except OSError:
        raise HostError(
            f"{_NO_BTF}: install BCC (libbpfcc on Debian and Ubuntu, else bcc) and the kernel's"
            " headers, or use a kernel built with CONFIG_DEBUG_INFO_BTF"
        ) from None
    libbcc.bpf_module_create_c_from_string.restype = ctypes.c_void_p
    return libbcc


def headers() -> Path:
    """Where BCC will look for them."""
    release = platform.release()
    places = [os.environ.get("BCC_KERNEL_SOURCE"), f"/lib/modules/{release}/build"]
    for place in filter(None, [*places, "/sys/kernel/kheaders.tar.xz"]):
        if os.path.exists(place):
            return Path(place)
    raise HostError(f"{_NO_BTF}, and BCC needs its headers: install linux-headers-{release}")


def kernel_btf() -> Path:
    """A BTF file for the running kernel, compiled once after each boot."""
    source = _SOURCE.read_bytes()
    path = _CACHE / f"{hashlib.sha256(source + repr(os.uname()[2:]).encode()).hexdigest()}.btf"
    if not path.exists():
        btf = _compile(source)
        _CACHE.mkdir(0o755, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(btf)
        draft.rename(path)
    return path


def _compile(source: bytes) -> bytes:
    libbcc, place = library(), headers()
    with tempfile.TemporaryFile() as messages:
        own = os.dup(2)
        os.dup2(messages.fileno(), 2)  # where its compiler reports
        try:
            module = libbcc.bpf_module_create_c_from_string(source, 0, None, 0, True, None)
        finally:
            os.dup2(own, 2)
            os.close(own)
        messages.seek(0)
        lines = messages.read().decode(errors="replace").splitlines()
    if not module:
        cause = next((line for line in lines if "error" in line), "".join(lines[-1:]))
        raise HostError(f"{_NO_BTF}, and BCC cannot compile its headers in {place}: {cause}")
    try:
        btf = Map(libbcc.bpf_table_fd(ctypes.c_void_p(module), b"anchor")).btf()
    finally:
        libbcc.bpf_module_destroy(ctypes.c_void_p(module))
    if btf is None:
        raise HostError(f"{_NO_BTF}, and it refused the types that BCC found in {place}")
    return btf
