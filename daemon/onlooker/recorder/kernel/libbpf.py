"""Loading the compiled probes with libbpf, which fits them to the running kernel by its BTF."""

import ctypes
import hashlib
import os
import platform
from collections.abc import Iterable
from pathlib import Path

from onlooker.errors import HostError
from onlooker.recorder.kernel.bpf import BpfProgram, Loaded, Map

_POINTER = ctypes.c_void_p
_PRINTER = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_char_p, _POINTER)
_WARNING = 0


class _OpenOptions(ctypes.Structure):
    """`struct bpf_object_open_opts`, up to `btf_custom_path`."""

    _fields_ = (("size", ctypes.c_size_t), ("unused", _POINTER * 5), ("btf", ctypes.c_char_p))


def object_path(machine: str | None = None, direct: bool = False) -> Path:
    """The `direct` build reads kernel memory without helper calls, which Linux 6.2 allows."""
    name = f"{machine or platform.machine()}{'-direct' * direct}.o"
    return Path(__file__).with_name("objects") / name


def library() -> ctypes.CDLL:
    try:
        libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)
    except OSError:
        raise HostError(
            "libbpf 1.x is not installed: install libbpf1 (Debian, Ubuntu) or libbpf (Fedora, Arch)"
        ) from None
    libbpf.bpf_object__open_mem.restype = _POINTER
    libbpf.bpf_object__find_map_by_name.restype = _POINTER
    libbpf.bpf_object__find_program_by_name.restype = _POINTER
    libbpf.bpf_object__next_program.restype = _POINTER
    libbpf.bpf_program__name.restype = ctypes.c_char_p
    return libbpf


def load(
    path: Path,
    maps: Iterable[str],
    programs: dict[str, int],
    sizes: dict[str, int],
    btf: Path | None,
) -> Loaded:
    """Load the `programs`, each with its attach type. `sizes` overrides the number of entries of
    the maps that it names, and `btf` stands in for the kernel's own.
    """
    libbpf, libc = library(), ctypes.CDLL(None)
    warnings: list[str] = []

    def remember(level: int, form: bytes, arguments: int) -> int:
        if level == _WARNING:
            line = ctypes.create_string_buffer(16 << 20)
            libc.vsnprintf(line, ctypes.c_size_t(len(line)), form, _POINTER(arguments))
            warnings.extend(line.value.decode(errors="replace").splitlines())
        return 0

    image = path.read_bytes()
    printer = _PRINTER(remember)
    libbpf.libbpf_set_print(printer)
    options = _OpenOptions(size=ctypes.sizeof(_OpenOptions), btf=btf and bytes(btf))
    length = ctypes.c_size_t(len(image))
    probes = _POINTER(libbpf.bpf_object__open_mem(image, length, ctypes.byref(options)))

    def map_named(name: str) -> ctypes.c_void_p:
        return _POINTER(libbpf.bpf_object__find_map_by_name(probes, name.encode()))

    def program_named(name: str) -> ctypes.c_void_p:
        return _POINTER(libbpf.bpf_object__find_program_by_name(probes, name.encode()))

    try:
        if not probes:
            raise HostError(f"libbpf cannot read the probes: {' / '.join(warnings)}")
        for name, size in sizes.items():
            libbpf.bpf_map__set_max_entries(map_named(name), size)
        program = _POINTER()
        while program := _POINTER(libbpf.bpf_object__next_program(probes, program)):
            wanted = libbpf.bpf_program__name(program).decode() in programs
            libbpf.bpf_program__set_autoload(program, wanted)
        for name, kind in programs.items():
            if not program_named(name):
                raise HostError(f"the compiled probes are out of date ({path}): reinstall")
            libbpf.bpf_program__set_expected_attach_type(program_named(name), kind)
        if failure := libbpf.bpf_object__load(probes):
            detail = "".join(f"\n  {line}" for line in warnings[-10:])
            raise HostError(f"the kernel refused the probes: {os.strerror(-failure)}{detail}")
        return Loaded(
            hashlib.sha256(image).hexdigest(),
            {name: Map(os.dup(libbpf.bpf_map__fd(map_named(name)))) for name in maps},
            {n: BpfProgram(os.dup(libbpf.bpf_program__fd(program_named(n)))) for n in programs},
        )
    finally:
        libbpf.bpf_object__close(probes)
        libbpf.libbpf_set_print(None)
