"""Which system calls are recorded, what their arguments mean, and their numbers in each ABI."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from onlooker.bundle.layout import Kind, Route

CALLS_PER_ABI = 512
SOCKETCALLS = 480
NEWEST = 471
"""The last call that was looked at. A later one, which may do anything, leaves a gap."""
_ABSENT = 6

Handler = IntEnum(
    "Handler", "NONE TRANSFER OPEN NAME SOCKET COPY MMAP IOCTL AIO ROUTE SOCKETCALL EXIT", start=0
)
Form = IntEnum("Form", "PLAIN VECTOR MESSAGE MESSAGES PIPE HOW CREAT NARROW LISTEN", start=0)
Role = IntEnum("Role", "FD DATA COUNT POSITION OPTIONS FD2 DATA2 COUNT2", start=0)


class Hook(NamedTuple):
    handler: int
    kind: int
    arguments: str
    """Each argument's role, or `-`. A `*` marks one that a 32-bit caller passes as two."""
    form: int = Form.PLAIN
    route: int = 0

    def packed(self, narrow: bool) -> bytes:
        """As `struct call` in bpf/state.h."""
        places, wide, index = [_ABSENT] * len(Role), 0, 0
        for word in self.arguments.split():
            if word != "-":
                role = Role[word.rstrip("*").upper()]
                places[role] = index
                if narrow and word.endswith("*"):
                    wide, index = wide | 1 << role, index + 1
            index += 1
        return struct.pack("5B3x8B", self.handler, self.kind, self.form, self.route, wide, *places)


def _read(arguments: str, form: int = Form.PLAIN) -> Hook:
    return Hook(Handler.TRANSFER, Kind.READ, arguments, form)


def _write(arguments: str, form: int = Form.PLAIN) -> Hook:
    return Hook(Handler.TRANSFER, Kind.WRITE, arguments, form)


def _open(arguments: str, form: int = Form.PLAIN) -> Hook:
    return Hook(Handler.OPEN, Kind.OPEN, arguments, form)


def _name(kind: Kind, arguments: str) -> Hook:
    return Hook(Handler.NAME, kind, arguments)


def _copy(route: Route, arguments: str, form: int = Form.PLAIN) -> Hook:
    return Hook(Handler.COPY, Kind.COPY, arguments, form, route)


def _act(route: Route, arguments: str = "") -> Hook:
    return Hook(Handler.ROUTE, Kind.ACTION, arguments, route=route)


_FOREIGN = Hook(Handler.ROUTE, Kind.BYPASS, "", route=Route.FOREIGN_ABI)
_Numbers = int | tuple[int, ...]
_NO: _Numbers = ()
_NEWER = tuple(range(NEWEST + 1, SOCKETCALLS))


def _socketcall(number: int) -> int:
    return SOCKETCALLS + number


# name: (how to record it, its numbers on x86-64, on i386, on arm64)
# fmt: off
CALLS: dict[str, tuple[Hook, _Numbers, _Numbers, _Numbers]] = {
    "read": (_read("fd data count"), 0, 3, 63),
    "pread64": (_read("fd data count position*"), 17, 180, 67),
    "readv": (_read("fd data count", Form.VECTOR), 19, 145, 65),
    "preadv": (_read("fd data count position*", Form.VECTOR), (295, 327), (333, 378), (69, 286)),
    "recv": (_read("fd data count options"), 45, (371, _socketcall(10), _socketcall(12)), 207),
    "recvmsg": (_read("fd data options", Form.MESSAGE), 47, (372, _socketcall(17)), 212),
    "recvmmsg": (_read("fd data - options", Form.MESSAGES), 299, (337, 417, _socketcall(19)), 243),
    "write": (_write("fd data count"), 1, (4, _socketcall(9)), 64),
    "pwrite64": (_write("fd data count position*"), 18, 181, 68),
    "writev": (_write("fd data count", Form.VECTOR), 20, 146, 66),
    "pwritev": (_write("fd data count position*", Form.VECTOR), 296, 334, 70),
    "pwritev2": (_write("fd data count position - options", Form.VECTOR), 328, _NO, 287),
    "pwritev2_32": (_write("fd data count position* options", Form.VECTOR), _NO, 379, _NO),
    "sendto": (_write("fd data count - data2 count2"), 44, (369, _socketcall(11)), 206),
    "sendmsg": (_write("fd data", Form.MESSAGE), 46, (370, _socketcall(16)), 211),
    "sendmmsg": (_write("fd data", Form.MESSAGES), 307, (345, _socketcall(20)), 269),
    "vmsplice": (_write("fd data count", Form.PIPE), 278, 316, 75),

    "open": (_open("data options"), 2, 5, _NO),
    "creat": (_open("data", Form.CREAT), 85, 8, _NO),
    "openat": (_open("fd data options"), 257, 295, 56),
    "openat2": (_open("fd data options", Form.HOW), 437, 437, 437),
    "open_by_handle_at": (_open("fd - options"), 304, 342, 265),
    "memfd_create": (_open("data"), 319, 356, 279),

    "rename": (_name(Kind.RENAME, "data data2"), 82, 38, _NO),
    "renameat": (_name(Kind.RENAME, "fd data fd2 data2"), 264, 302, 38),
    "renameat2": (_name(Kind.RENAME, "fd data fd2 data2 options"), 316, 353, 276),
    "unlink": (_name(Kind.UNLINK, "data"), 87, 10, _NO),
    "unlinkat": (_name(Kind.UNLINK, "fd data options"), 263, 301, 35),
    "rmdir": (_name(Kind.RMDIR, "data"), 84, 40, _NO),
    "link": (_name(Kind.LINK, "data data2"), 86, 9, _NO),
    "linkat": (_name(Kind.LINK, "fd data fd2 data2 options"), 265, 303, 37),
    "symlink": (_name(Kind.SYMLINK, "data2 data"), 88, 83, _NO),
    "symlinkat": (_name(Kind.SYMLINK, "data2 fd data"), 266, 304, 36),
    "mkdir": (_name(Kind.MKDIR, "data position"), 83, 39, _NO),
    "mkdirat": (_name(Kind.MKDIR, "fd data position"), 258, 296, 34),
    "mknod": (_name(Kind.MKNOD, "data position"), 133, 14, _NO),
    "mknodat": (_name(Kind.MKNOD, "fd data position"), 259, 297, 33),
    "chmod": (_name(Kind.CHMOD, "data position"), 90, 15, _NO),
    "fchmod": (_name(Kind.CHMOD, "fd position"), 91, 94, 52),
    "fchmodat": (_name(Kind.CHMOD, "fd data position"), (268, 452), (306, 452), (53, 452)),
    "chown": (_name(Kind.CHOWN, "data position count"), (92, 94), (16, 182, 198, 212), _NO),
    "fchown": (_name(Kind.CHOWN, "fd position count"), 93, (95, 207), 55),
    "fchownat": (_name(Kind.CHOWN, "fd data position count options"), 260, 298, 54),
    "utimes": (_name(Kind.UTIME, "data"), (132, 235), (30, 271), _NO),
    "utimensat": (_name(Kind.UTIME, "fd data"), (261, 280), (299, 320, 412), 88),
    "setxattr": (_name(Kind.XATTR, "data"), (188, 189, 197, 198), (226, 227, 235, 236),
                 (5, 6, 14, 15)),
    "fsetxattr": (_name(Kind.XATTR, "fd"), (190, 199), (228, 237), (7, 16)),
    "setxattrat": (_name(Kind.XATTR, "fd data"), (463, 466), (463, 466), (463, 466)),
    "file_setattr": (_name(Kind.XATTR, "fd data"), 469, 469, 469),
    "truncate": (_name(Kind.TRUNCATE, "data position"), 76, 92, 45),
    "truncate64": (_name(Kind.TRUNCATE, "data position*"), _NO, 193, _NO),
    "ftruncate": (_name(Kind.TRUNCATE, "fd position"), 77, 93, 46),
    "ftruncate64": (_name(Kind.TRUNCATE, "fd position*"), _NO, 194, _NO),
    "fallocate": (_name(Kind.FALLOCATE, "fd options position* count*"), 285, 324, 47),
    "mmap": (Hook(Handler.MMAP, Kind.MMAP, "- - - options fd"), 9, 192, 222),
    "old_mmap": (_FOREIGN, _NO, 90, _NO),

    "connect": (Hook(Handler.SOCKET, Kind.CONNECT, "fd data2 count2"), 42,
                (362, _socketcall(3)), 203),
    "accept": (Hook(Handler.SOCKET, Kind.ACCEPT, "fd"), (43, 288),
               (364, _socketcall(5), _socketcall(18)), (202, 242)),
    "bind": (Hook(Handler.SOCKET, Kind.BIND, "fd data2 count2"), 49, (361, _socketcall(2)), 200),
    "listen": (Hook(Handler.SOCKET, Kind.BIND, "fd", Form.LISTEN), 50, (363, _socketcall(4)), 201),
    "socketcall": (Hook(Handler.SOCKETCALL, 0, ""), _NO, 102, _NO),

    "sendfile": (_copy(Route.SENDFILE, "fd fd2 data2"), 40, 239, 71),
    "sendfile32": (_copy(Route.SENDFILE, "fd fd2 data2", Form.NARROW), _NO, 187, _NO),
    "splice": (_copy(Route.SPLICE, "fd2 data2 fd data"), 275, 313, 76),
    "tee": (_copy(Route.TEE, "fd2 fd"), 276, 315, 77),
    "copy_file_range": (_copy(Route.COPY_FILE_RANGE, "fd2 data2 fd data"), 326, 377, 285),
    "ioctl": (Hook(Handler.IOCTL, Kind.COPY, "fd options data", route=Route.REFLINK), 16, 54, 29),
    "io_submit": (Hook(Handler.AIO, Kind.BYPASS, "- - data"), 209, 248, 2),

    "ptrace": (_act(Route.PTRACE, "options count"), 101, 26, 117),
    "process_vm_writev": (_act(Route.PROCESS_VM_WRITEV, "count"), 311, 348, 271),
    "pidfd_getfd": (_act(Route.PIDFD_GETFD, "fd2 options"), 438, 438, 438),
    "bpf": (_act(Route.BPF, "options"), 321, 357, 280),
    "init_module": (_act(Route.MODULE), (175, 176, 313), (128, 129, 350), (105, 106, 273)),
    "kill": (_act(Route.SIGNAL, "count options"), (62, 129, 200), (37, 178, 238), (129, 130, 138)),
    "tgkill": (_act(Route.SIGNAL, "count - options"), (234, 297), (270, 335), (131, 240)),
    "pidfd_send_signal": (_act(Route.SIGNAL, "fd2 options"), 424, 424, 424),
    "mount": (_act(Route.MOUNT, "- data - options"), 165, 21, 40),
    "move_mount": (_act(Route.MOUNT, "- - fd data"), 429, 429, 429),
    "umount": (_act(Route.MOUNT, "data"), 166, (22, 52), 39),
    "chroot": (_act(Route.NAMESPACE, "data"), (155, 161), (61, 217), (41, 51)),
    "unshare": (_act(Route.NAMESPACE, "options"), 272, 310, 97),
    "exit_group": (Hook(Handler.EXIT, Kind.EXIT, ""), 231, 252, 94),
    "setns": (_act(Route.NAMESPACE, "- options"), 308, 346, 268),
    "mount_setattr": (_act(Route.MOUNT), (431, 442), (431, 442), (431, 442)),
    "process_vm_readv": (_act(Route.PROCESS_VM_READV, "count"), 310, 347, 270),
    # shmat, msgsnd and mq_timedsend
    "ipc": (_act(Route.IPC), (30, 69, 242), (117, 279, 397, 400, 418), (182, 189, 196)),
    "settime": (_act(Route.CLOCK), (164, 227), (25, 79, 264, 404), (112, 170)),
    # The host's log, clock rate, name, swap, quotas, keys, ports, tracing and next kernel
    "system": (_act(Route.SYSTEM),
               (103, 153, 159, 163, *range(167, 174), 179, 246, 248, 250, 298, 300, 305, 320, 443),
               (51, 74, 87, 88, 101, 103, 110, 111, 115, 121, 124, 131, 283, 286, 288, 336, 338,
                343, 405, 443),
               (58, 60, 89, 104, 116, 142, 161, 162, 171, 217, 219, 224, 225, 241, 262, 266, 294,
                443)),
    "newer": (_FOREIGN._replace(route=Route.UNKNOWN_CALL), _NEWER, _NEWER, _NEWER),
}
# fmt: on


def table(machine: str) -> Iterator[tuple[int, bytes]]:
    """The entries of the probes' `calls` map: the native ABI, then the 32-bit one."""
    for call, x86_64, i386, arm64 in CALLS.values():
        abis = {"x86_64": (x86_64, i386), "aarch64": (arm64,)}[machine]
        for abi, numbers in enumerate(abis):
            for number in (numbers,) if isinstance(numbers, int) else numbers:
                yield abi * CALLS_PER_ABI + number, call.packed(narrow=abi == 1)
    yield 2 * CALLS_PER_ABI - 1, _FOREIGN.packed(narrow=False)
