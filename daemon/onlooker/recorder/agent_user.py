"""Whom the agent runs as, and whose credentials read the disk."""

import contextlib
import ctypes
import os
import platform
import pwd
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onlooker.errors import UsageError

_SETGROUPS = {"x86_64": 116, "aarch64": 159}
_CAPABILITY_VERSION, _READ_ANYTHING = 0x20080522, 1  # CAP_DAC_OVERRIDE
_GET_DUMPABLE, _SET_DUMPABLE, _NO_NEW_PRIVILEGES = 3, 4, 38


@dataclass(frozen=True)
class Identity:
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str

    @classmethod
    def of(cls, user: str) -> "Identity":
        try:
            entry = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
        except (KeyError, OverflowError):
            raise UsageError(f"there is no user {user!r}") from None
        groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
        return cls(entry.pw_name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in base.items() if not name.startswith("SUDO_")}
        return kept | {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    def assume(self) -> None:
        """For good, in a process that is about to exec."""
        os.setgroups(self.groups)
        os.setgid(self.gid)
        os.setuid(self.uid)


def invoker() -> Identity | None:
    """The user who started us under sudo, if one did."""
    uid = os.environ.get("SUDO_UID", "0")
    return Identity.of(uid) if os.geteuid() == 0 and uid != "0" else None


def agent_identity(user: str | None) -> Identity | None:
    """Whom to become before the exec, or None to stay as we are."""
    if user is None:
        return invoker()
    identity = Identity.of(user)
    if identity.uid == os.geteuid():
        return None
    if os.geteuid() != 0:
        raise UsageError("only root can run the agent as another user")
    return identity


def rights_of(identity: Identity | None) -> dict[str, Any]:
    """The arguments with which `subprocess` starts a program as that user."""
    if identity is None:
        return {}
    return {"user": identity.uid, "group": identity.gid, "extra_groups": identity.groups}


@contextlib.contextmanager
def scratch_folder(
    owner: Identity | None, prefix: str, parent: str | None = None
) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name:
        if owner:
            os.chown(name, owner.uid, owner.gid)
        yield Path(name).resolve()


@contextlib.contextmanager
def acting_as(identity: Identity | None) -> Iterator[None]:
    """Use a user's file permissions, in this thread only. Import nothing meanwhile."""
    if identity is None:
        yield
        return
    libc = ctypes.CDLL(None)

    def switch(uid: int, gid: int, groups: list[int]) -> None:
        # The C library's setgroups would change every thread.
        number = ctypes.c_long(_SETGROUPS[platform.machine()])
        libc.syscall(number, len(groups), (ctypes.c_uint * len(groups))(*groups))
        libc.setfsgid(gid)
        libc.setfsuid(uid)

    own = os.geteuid(), os.getegid(), os.getgroups()
    switch(identity.uid, identity.gid, identity.groups)
    try:
        yield
    finally:
        switch(*own)


def drop_privileges(uid: int, gid: int, groups: list[int]) -> None:
    """Become that user for good, with no capability, even if the user is root."""
    libc = ctypes.CDLL(None, use_errno=True)
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    # A container's root may read what others own, so one who stands in for it may too.
    kept = 1 << _READ_ANYTHING if uid == 0 else 0
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    if libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)):
        raise OSError(ctypes.get_errno(), "cannot give up capabilities")
    for option, value in (_SET_DUMPABLE, 0), (_NO_NEW_PRIVILEGES, 1):
        libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


_was_dumpable: list[int] = []
"""For each `undebuggable` under way, what the process was before the first."""
_dumpable_lock = threading.Lock()


@contextlib.contextmanager
def undebuggable() -> Iterator[None]:
    """Keep agents that share our uid out of our memory and descriptors, until the last ends."""
    prctl = ctypes.CDLL(None).prctl
    with _dumpable_lock:
        _was_dumpable.append(_was_dumpable[0] if _was_dumpable else prctl(_GET_DUMPABLE))
        prctl(_SET_DUMPABLE, ctypes.c_ulong(0))
    try:
        yield
    finally:
        with _dumpable_lock:
            before = _was_dumpable.pop()
            if not _was_dumpable:
                prctl(_SET_DUMPABLE, ctypes.c_ulong(before))


def restore_dumpable() -> None:
    """In a fork that is to be recorded: the recorder takes no process that is not its caller's."""
    if _was_dumpable:
        ctypes.CDLL(None).prctl(_SET_DUMPABLE, ctypes.c_ulong(_was_dumpable[0]))
