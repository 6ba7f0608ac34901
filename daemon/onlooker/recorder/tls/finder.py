"""Where a program or a library has its TLS functions.

An agent may have written the file, so this runs in a process of its own, without privilege.
Functions without symbols are found by the strings that they refer to, which the protocol fixes.
"""

import contextlib
import json
import mmap
import re
import resource
import struct
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, BinaryIO

from elftools.common.utils import parse_cstring_from_stream, struct_parse
from elftools.elf.elffile import ELFFile

from onlooker.recorder.agent_user import drop_privileges
from onlooker.recorder.tls.uprobes import Function

_NOBODY, _MEMORY = 65534, 1 << 30
_EXECUTABLE = 1
_OPENSSL = {
    b"SSL_read": Function.READ,
    b"SSL_read_ex": Function.READ_EX,
    b"SSL_write": Function.WRITE,
    b"SSL_write_ex": Function.WRITE_EX,
    b"SSL_free": Function.FREE,
}
_LABELS = (b"CLIENT_RANDOM", b"EXPORTER_SECRET", b"CLIENT_TRAFFIC_SECRET_0")
_GO_LOGGER = b"crypto/tls.(*Config).writeKeyLog"
_SYMBOL = struct.Struct("<IBxHQ8x")
_GO_HEADER = re.compile(rb"[\xf0\xf1]\xff\xff\xff\0\0[\x01\x04]\x08")  # since Go 1.18
_GO_TEXT_FIELD = 22 * 8  # in the runtime's moduledata, which starts with the header's address
_GO_PROLOGUE = re.compile(
    rb"(?s)\x49\x3b\x66\x10|\x4c\x8d(\x64\x24.|\xa4\x24....)\x4d\x3b\x66\x10|\x90\x0b\x40\xf9"
)
"""The check for room on the stack, on x86-64 and on Arm."""
_PROLOGUE = re.compile(rb"[\x53\x55]|\x41[\x54-\x57]|\x48[\x81\x83]\xec")  # a push, or `sub rsp`
_LEA = re.compile(rb"\x8d[\x05\x0d\x15\x1d\x2d\x35\x3d]")  # of an address relative to the next
_LEA_RSI, _MOV_ESI, _CALL = b"\x48\x8d\x35", b"\xbe", b"\xe8"
_NEAR = 32


class _Image:
    """A 64-bit ELF file. Places in it are offsets, unless they are called addresses."""

    def __init__(self, file: BinaryIO) -> None:
        elf = ELFFile(file)
        self.data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        self.machine, self.is_movable = elf["e_machine"], elf["e_type"] == "ET_DYN"
        # Headers alone: pyelftools refuses some whole sections of what conda has patched.
        segments = _table(elf, elf.structs.Elf_Phdr, elf["e_phoff"], elf["e_phnum"])
        self._segments = [segment for segment in segments if segment.p_type == "PT_LOAD"]
        sections = _table(elf, elf.structs.Elf_Shdr, elf["e_shoff"], elf["e_shnum"])
        names = sections[elf["e_shstrndx"]].sh_offset
        self._sections = [(parse_cstring_from_stream(file, names + s.sh_name), s) for s in sections]
        self.code = [
            range(segment.p_offset, segment.p_offset + segment.p_filesz)
            for segment in self._segments
            if segment.p_flags & _EXECUTABLE
        ]

    def sections(self, *names: str) -> list[range]:
        found = (header for name, header in self._sections if name in [*map(str.encode, names)])
        return [range(header.sh_offset, header.sh_offset + header.sh_size) for header in found]

    def address(self, offset: int) -> int:
        holding = (s for s in self._segments if 0 <= offset - s.p_offset < s.p_filesz)
        return next((int(s.p_vaddr + offset - s.p_offset) for s in holding), -1)

    def offset(self, address: int) -> int:
        holding = (s for s in self._segments if 0 <= address - s.p_vaddr < s.p_filesz)
        return next((int(s.p_offset + address - s.p_vaddr) for s in holding), -1)

    def number(self, at: int, size: int = 4) -> int:
        return int.from_bytes(self.data[at : at + size], "little", signed=True)

    def places(self, needle: bytes, spans: list[range]) -> Iterator[int]:
        for span in spans:
            at = span.start - 1
            while (at := self.data.find(needle, at + 1, span.stop)) >= 0:
                yield at

    def constants(self, text: bytes) -> list[int]:
        """The addresses at which the read-only data has that text."""
        return [self.address(at) for at in self.places(text, self.sections(".rodata"))]

    def function(self, name: bytes) -> int | None:
        """By searching the bytes, since Node has too many symbols to unpack one by one."""
        for table, strings in (".dynsym", ".dynstr"), (".symtab", ".strtab"):
            for symbols, names in zip(self.sections(table), self.sections(strings), strict=False):
                # A name may be the end of a longer one, so each place that has it is tried.
                for place in self.places(name + b"\0", [names]):
                    for at in self.places(struct.pack("<I", place - names.start), [symbols]):
                        _, info, section, address = _SYMBOL.unpack_from(self.data, at)
                        if (at - symbols.start) % _SYMBOL.size == 0 and info & 15 == 2 and section:
                            return self.offset(address)
        return None

    def loads(self, addresses: Collection[int]) -> Iterator[tuple[int, int]]:
        """Each x86-64 `lea` of one of those addresses: its end, and the address."""
        for span in self.code if addresses else ():
            shift = self.address(span.start) - span.start + 4
            for found in _LEA.finditer(self.data, span.start, span.stop):
                if (address := self.number(at := found.end()) + at + shift) in addresses:
                    yield at + 4, address


def _table(elf: ELFFile, row: Any, start: int, count: int) -> list[Any]:
    return [struct_parse(row, elf.stream, start + n * row.sizeof()) for n in range(count)]


_Calls = Callable[[_Image, Collection[int]], Iterator[tuple[int, int]]]


def functions_in(file: BinaryIO) -> dict[int, Function]:
    image = _Image(file)
    found = _openssl(image)
    if image.constants(b"CLIENT_TRAFFIC_SECRET_0"):
        if image.sections(".go.buildinfo"):
            found |= dict.fromkeys(_go_logger(image), Function.GO_LOG_SECRET)
        if image.machine == "EM_X86_64":
            found |= dict.fromkeys(_loggers(image, _x86_calls), Function.LOG_SECRET)
            found |= dict.fromkeys(_rustls_derivers(image), Function.DERIVE_SECRET)
        elif image.machine == "EM_AARCH64":
            found |= dict.fromkeys(_loggers(image, _arm_calls), Function.LOG_SECRET)
    return {at: function for at, function in found.items() if any(at in s for s in image.code)}


def _openssl(image: _Image) -> dict[int, Function]:
    found = {at: does for name, does in _OPENSSL.items() if (at := image.function(name))}
    return found if {*found.values()} >= {Function.READ, Function.WRITE, Function.FREE} else {}


def _loggers(image: _Image, calls: _Calls) -> list[int]:
    """OpenSSL and BoringSSL give each secret and its label to one function, key log or not.

    A byte can be mistaken for a call, so two labels must lead to the same place.
    """
    labels = {address: label for label in _LABELS for address in image.constants(label + b"\0")}
    votes = defaultdict(set)
    for address, callee in calls(image, labels) if labels else ():
        votes[image.offset(callee)].add(labels[address])
    return [callee for callee, given in votes.items() if len(given) > 1]


def _x86_calls(image: _Image, addresses: Collection[int]) -> Iterator[tuple[int, int]]:
    """Each of those addresses that is a second argument, with the address of what is called."""
    loads = []
    for address in () if image.is_movable else addresses:
        moves = image.places(_MOV_ESI + struct.pack("<I", address), image.code)
        loads += [(at + 5, address) for at in moves]
    for span in image.code:
        shift = image.address(span.start) - span.start
        for end in (at + 7 for at in image.places(_LEA_RSI, [span])):
            if (address := image.number(end - 4) + end + shift) in addresses:
                loads.append((end, address))
    for end, address in loads:
        for call in image.places(_CALL, [range(end, end + _NEAR)]):
            if image.offset(callee := image.address(call) + 5 + image.number(call + 1)) > 0:
                yield address, callee
                break


def _arm_calls(image: _Image, addresses: Collection[int]) -> Iterator[tuple[int, int]]:
    """The same on Arm, where `adrp x1` gives the address's page and `add x1, x1` the rest."""
    for address in addresses:
        for at in image.places(struct.pack("<I", 0x91000021 | address % 4096 << 10), image.code):
            pages = set()
            for before in range(at - _NEAR, at, 4):
                if (word := image.number(before)) & 0x9F00001F == 0x90000001:
                    distance = _signed(word >> 5, 19) << 2 | word >> 29 & 3
                    pages.add((image.address(before) >> 12) + distance)
            for after in range(at, at + _NEAR, 4) if address >> 12 in pages else ():
                if (word := image.number(after)) & 0xFC000000 == 0x94000000:  # bl
                    yield address, image.address(after) + 4 * _signed(word, 26)
                    break


def _signed(word: int, bits: int) -> int:
    return (word + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _rustls_derivers(image: _Image) -> set[int]:
    """rustls has no such call unless a key log is on. But it derives each secret in a function
    that refers to TLS 1.3's prefix for labels, and some of those return the secret.
    """
    prefixes = {
        address
        for address in (image.constants(b"tls13 ") if image.constants(b"/rustls-") else ())
        if image.data[image.offset(address) + 6]  # C's strings end there, and Rust's do not
    }
    found = set()
    for header in image.sections(".eh_frame_hdr"):  # it lists where each function starts
        base = image.address(header.start)
        starts = memoryview(image.data[header.start + 12 : header.stop]).cast("i")[::2]
        for end, _ in image.loads(prefixes):
            start = image.offset(base + starts[bisect_right(starts, image.address(end) - base) - 1])
            if 0 < start < end and _PROLOGUE.match(image.data, start):
                found.add(start)
    return found


def _go_logger(image: _Image) -> Iterator[int]:
    """Even a stripped Go program has a table of its functions, for its tracebacks."""
    data = image.sections(".gopclntab", ".data.rel.ro.gopclntab") or image.sections(".data.rel.ro")
    for span in data:
        for header in (found.start() for found in _GO_HEADER.finditer(image.data, span.start)):
            if header >= span.stop:
                break
            count, _, text, names, *_, table = struct.unpack_from("<8Q", image.data, header + 8)
            name = image.data.find(b"\0" + _GO_LOGGER + b"\0", header + names, span.stop) + 1
            rows = image.data[header + table : header + table + 8 * count] if name else b""
            for entry, details in struct.iter_unpack("<II", rows):
                if header + names + image.number(header + table + details + 4) == name:
                    places = (image.offset(at + entry) for at in _go_starts(image, header, text))
                    yield from [at for at in places if _GO_PROLOGUE.match(image.data, at)][:1]


def _go_starts(image: _Image, header: int, stated: int) -> Iterator[int]:
    """The address of the Go code, which linkers and releases keep in different places."""
    yield stated
    pointer = struct.pack("<q", image.address(header))
    for module in image.places(pointer, image.sections(".noptrdata", ".go.module")):
        yield image.number(module + _GO_TEXT_FIELD, 8)
    yield from (image.address(span.start) for span in image.sections(".text"))


def main() -> None:
    """Prints a line for each of the files whose descriptors are its arguments."""
    drop_privileges(_NOBODY, _NOBODY, [])
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    for descriptor in map(int, sys.argv[1:]):
        found = {}
        # Whatever is malformed has no functions, and pyelftools fails on it in many ways.
        with contextlib.suppress(Exception), open(descriptor, "rb") as file:
            found = functions_in(file)
        print(json.dumps(list(found.items())), flush=True)
