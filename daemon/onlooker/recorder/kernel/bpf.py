"""Maps and programs by descriptor, through the bpf system call."""

import ctypes
import mmap
import os
import platform
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_libc = ctypes.CDLL(None, use_errno=True)
_NUMBER = {"x86_64": 321, "aarch64": 280}.get(platform.machine(), -1)
_CREATE, _LOOKUP, _UPDATE, _DELETE, _NEXT_KEY, _INFO, _ATTACH = 0, 1, 2, 3, 4, 15, 17
_TEST_RUN, _OPEN_BTF, _TAKE, _LINK = 10, 19, 21, 28
_TO_PERF_EVENT, TO_FUNCTIONS = 41, 48
_RING_TYPE = 27
_BTF_ID = 64  # its offset in struct bpf_map_info
_RECURSION_MISSES = 208  # its offset in struct bpf_prog_info


def call(command: int, form: str, *fields: object) -> int:
    """`fields` are the members of union bpf_attr; a buffer stands for its address."""
    values = [ctypes.addressof(f) if isinstance(f, ctypes.Array) else f for f in fields]
    return _invoke(command, ctypes.create_string_buffer(struct.pack(form, *values), 128))


def _invoke(command: int, attributes: ctypes.Array[ctypes.c_char]) -> int:
    result: int = _libc.syscall(ctypes.c_long(_NUMBER), command, attributes, 128)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _buffer(data: bytes | int) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(data)


@dataclass(frozen=True)
class Map:
    fd: int

    def put(self, key: bytes, value: bytes) -> None:
        call(_UPDATE, "IQQ", self.fd, _buffer(key), _buffer(value))

    def get(self, key: bytes, size: int) -> bytes | None:
        value = _buffer(size)
        try:
            call(_LOOKUP, "IQQ", self.fd, _buffer(key), value)
        except FileNotFoundError:
            return None
        return value.raw

    def delete(self, key: bytes) -> bool:
        try:
            call(_DELETE, "IQ", self.fd, _buffer(key))
        except FileNotFoundError:
            return False
        return True

    def push(self, value: bytes) -> None:
        call(_UPDATE, "IQQ", self.fd, 0, _buffer(value))

    def pop(self, size: int) -> bytes | None:
        value = _buffer(size)
        try:
            call(_TAKE, "IQQ", self.fd, 0, value)
        except FileNotFoundError:
            return None
        return value.raw

    def keys(self, size: int) -> Iterator[bytes]:
        key: ctypes.Array[ctypes.c_char] | int = 0
        while True:
            following = _buffer(size)
            try:
                call(_NEXT_KEY, "IQQ", self.fd, key, following)
            except FileNotFoundError:
                return
            yield following.raw
            key = following

    def btf(self) -> bytes | None:
        """The types of the object that made the map."""
        info = _buffer(_BTF_ID + 4)
        call(_INFO, "IIQ", self.fd, len(info), info)
        if not (number := int.from_bytes(info.raw[_BTF_ID:], "little")):
            return None
        types, fd = _buffer(16 << 20), call(_OPEN_BTF, "I", number)
        try:
            info = _buffer(struct.pack("QI", ctypes.addressof(types), len(types)))
            call(_INFO, "IIQ", fd, 12, info)
        finally:
            os.close(fd)
        return types.raw[: struct.unpack_from("QI", info.raw)[1]]

    def mapped(self, size: int) -> mmap.mmap:
        return mmap.mmap(self.fd, -(-size // mmap.PAGESIZE) * mmap.PAGESIZE)


@dataclass(frozen=True)
class BpfProgram:
    fd: int

    def attach(self, tracepoint: str) -> int:
        """Returns the descriptor that keeps it attached."""
        return call(_ATTACH, "QI", _buffer(tracepoint.encode()), self.fd)

    def attach_to_event(self, event: int, cookie: int) -> int:
        return call(_LINK, "IIIIQ", self.fd, event, _TO_PERF_EVENT, 0, cookie)

    def attach_to_cgroup(self, folder: int, kind: int) -> int:
        return call(_LINK, "IIII", self.fd, folder, kind, 0)

    def attach_to_functions(
        self, pid: int, path: bytes, cookies: Mapping[int, int], on_return: bool
    ) -> int:
        """`cookies` has one for each function's offset in the file."""
        form = f"{len(cookies)}Q"
        offsets, values = (
            _buffer(struct.pack(form, *part)) for part in (cookies, cookies.values())
        )
        places = (_buffer(path), offsets, 0, values, len(cookies))
        return call(_LINK, "IIIIQQQQIII", self.fd, 0, TO_FUNCTIONS, 0, *places, on_return, pid)

    def run_once(self) -> int:
        """In the calling thread. Returns what the program did."""
        attributes = ctypes.create_string_buffer(struct.pack("I", self.fd), 128)
        _invoke(_TEST_RUN, attributes)
        return int(struct.unpack_from("II", attributes.raw)[1])

    def skipped_runs(self) -> int:
        info = _buffer(_RECURSION_MISSES + 8)
        call(_INFO, "IIQ", self.fd, len(info), info)
        return int.from_bytes(info.raw[_RECURSION_MISSES:], "little")


@dataclass(frozen=True)
class Loaded:
    sha256: str
    maps: dict[str, Map]
    programs: dict[str, BpfProgram]


def create_ring(size: int) -> int:
    return call(_CREATE, "IIII", _RING_TYPE, 0, 0, size)
