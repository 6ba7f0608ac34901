"""The system calls of a cage that Python does not wrap."""

import ctypes
import os
import platform
import signal
import struct

NEW_MOUNTS, NEW_IPC, NEW_USERS = 0x20000, 0x8000000, 0x10000000
NEW_PIDS, NEW_NETWORK = 0x20000000, 0x40000000
_NO_SUID, _NO_DEVICES, _RECURSIVE, _PRIVATE = 2, 4, 0x4000, 0x40000
_HERE, _WHOLE_TREE, _NO_FOLLOW = -100, 0x8000, 0x100
_OPEN_TREE, _MOVE_MOUNT, _CLOSE_RANGE, _MOUNT_SETATTR = 428, 429, 436, 442
_CLONE, _SAME_PARENT = {"x86_64": 56, "aarch64": 220}, 0x8000
_SET_DUMPABLE, _SET_SECCOMP, _DROP_BOUND, _NO_NEW_PRIVILEGES = 4, 22, 24, 38
_CAPABILITY_VERSION = 0x20080522
_IOCTLS = {
    "x86_64": ((0xC000003E, 16), (0xC000003E, 0x40000202), (0x40000003, 54)),
    "aarch64": ((0xC00000B7, 29), (0x40000028, 54)),
}
"""Each ABI of a machine, with its number for ioctl."""
_TYPING = (0x5412, 0x541C)  # TIOCSTI and TIOCLINUX

# It keeps the interpreter's lock, which the child of a clone must hold.
_libc = ctypes.PyDLL(None, use_errno=True)


def _call(name: str, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := int(getattr(_libc, name)(*words))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def unshare(flags: int) -> None:
    _call("unshare", flags)


def fork_sibling() -> int:
    """As `os.fork`, but the child is our parent's. Only for a process with one thread."""
    return _call("syscall", _CLONE[platform.machine()], _SAME_PARENT | signal.SIGCHLD, 0, 0, 0, 0)


def keep_mounts_private() -> None:
    _call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)


def mount(kind: str, path: str, options: str, devices: bool = False) -> None:
    flags = _NO_SUID | (0 if devices else _NO_DEVICES)
    _call("mount", kind.encode(), os.fsencode(path), kind.encode(), flags, options.encode())


def copy_of(path: str, follow: bool = True) -> int:
    """A descriptor of a copy of the mounts at a path, which is attached nowhere yet."""
    flags = 1 | _WHOLE_TREE | os.O_CLOEXEC | (0 if follow else _NO_FOLLOW)
    return _call("syscall", _OPEN_TREE, _HERE, os.fsencode(path), flags)


def attach(tree: int, path: str) -> None:
    from_descriptor = 4
    _call("syscall", _MOVE_MOUNT, tree, b"", _HERE, os.fsencode(path), from_descriptor)
    os.close(tree)


def make_read_only(path: str, whole_tree: bool = True) -> None:
    attributes, flags = struct.pack("4Q", 1, 0, 0, 0), _WHOLE_TREE * whole_tree
    _call("syscall", _MOUNT_SETATTR, _HERE, os.fsencode(path), flags, attributes, len(attributes))


def close_from(first: int, at_exec: bool = False) -> None:
    _call("syscall", _CLOSE_RANGE, first, 0xFFFFFFFF, 4 * at_exec)


def set_dumpable(dumpable: bool) -> None:
    _call("prctl", _SET_DUMPABLE, int(dumpable), 0, 0, 0)


def empty_bounding_set() -> None:
    """So that not even uid 0 gets a capability from an exec."""
    with open("/proc/sys/kernel/cap_last_cap", "rb") as last:
        for capability in range(int(last.read()) + 1):
            _call("prctl", _DROP_BOUND, capability, 0, 0, 0)


def drop_privileges() -> None:
    header = ctypes.create_string_buffer(struct.pack("II", _CAPABILITY_VERSION, 0))
    _call("capset", ctypes.addressof(header), bytes(24))
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def forbid_typing() -> None:
    """Refuse the ioctls that put input on a terminal, which the user's shell would then run."""
    load, if_equal, answer, allow, refuse = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50001
    number_at, abi_at, request_at = 0, 4, 24
    steps = []
    for abi, number in _IOCTLS[platform.machine()]:
        steps += [(load, 0, 0, abi_at), (if_equal, 0, 6, abi)]
        steps += [(load, 0, 0, number_at), (if_equal, 0, 4, number), (load, 0, 0, request_at)]
        steps += [(if_equal, 1, 0, _TYPING[0]), (if_equal, 0, 1, _TYPING[1])]
        steps += [(answer, 0, 0, refuse)]
    steps.append((answer, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    _call("prctl", _SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)
