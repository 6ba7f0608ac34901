"""The files that a caged command sees: the host's, at the same paths, and mostly read-only."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

from onlooker.errors import HostError
from onlooker.recorder.cage import syscalls
from onlooker.recorder.kernel import cgroup
from onlooker.text import printable

Access = Literal["private", "writable", "read-only", "hidden", "copied"]
"""What is `copied` can be changed, and the changes end with the cage."""

PRIVATE = ("/tmp", "/run", "/dev/shm")
"""/run has the sockets of services that would start a program outside the cage."""
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}
_ROOTS_SWITCHES = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi")
"""What uid 0 can write under /proc with no capability."""
_PROTECTED = ("read-only", "hidden")
_BLANK = "/dev/.blank"


@dataclass(frozen=True)
class View:
    places: Mapping[str, Access]
    """By real path. The deepest one above a file decides."""
    links: Mapping[str, str] = field(default_factory=dict)
    """The symbolic links by which those were named."""
    scratch: str = ""
    """An empty folder for the changes to what is `copied`."""

    def access(self, path: str) -> Access:
        above = map(str, (PurePath(path), *PurePath(path).parents))
        return next((self.places[each] for each in above if each in self.places), "read-only")

    def around(self, path: str) -> Access:
        return "read-only" if path == "/" else self.access(os.path.dirname(path))


def is_device(path: str) -> bool:
    """A read-only mount does not keep one from being written."""
    return path.startswith("/dev/") and not PurePath(path).is_relative_to("/dev/shm")


def arrange(view: View, terminal: str | None, for_root: bool) -> None:
    """In a new mount namespace, by a process of the new pid namespace."""
    os.umask(0o022)
    with _step("make its mounts private"):
        syscalls.keep_mounts_private()
    places = {
        path: access
        for path, access in sorted(view.places.items())
        if access in ("private", "copied") or path in PRIVATE or access != view.around(path)
    }
    devices = {f"/dev/{name}": f"/dev/{name}" for name in _DEVICES}
    devices |= {"/dev/console": terminal} if terminal else {}
    shown = {path: path for path, access in places.items() if access in ("writable", "read-only")}
    copies, cgroups = {}, [mount.place for mount in cgroup.mounts()]
    for path, source in (devices | shown).items():
        with _step(f"show {printable(source)}"):
            copies[path] = (syscalls.copy_of(source), os.path.isdir(source))
    for number, path in enumerate(path for path in places if places[path] == "copied"):
        with _step(f"lay an overlay on {printable(path)}"):
            shown[path], copies[path] = path, (_overlay(path, f"{view.scratch}/{number}"), True)
    with _step("make the host's files read-only"):
        _pin_folders(view)
        syscalls.make_read_only("/")
    with _step("mount /proc"):
        _mount_proc(for_root)
    with _step("mount /dev"):
        _mount_dev({path: copies[path][0] for path in devices})
    emptied = ["/dev"]
    for path, access in places.items():
        with _step(f"make {printable(path)} {access}"):
            if path in shown:
                _pave(path, view)
                _show(path, *copies[path], access)
            elif access == "private":
                os.makedirs(path, exist_ok=True)
                syscalls.mount("tmpfs", path, "mode=1777")
            else:
                emptied += _hide(path)
    with _step("hide the cgroups"):  # a read-only one could still be entered, through clone3
        for place in filter(os.path.isdir, cgroups):
            emptied += _hide(str(place))
    with _step("finish its mounts"):
        for link, target in view.links.items():
            if not os.path.lexists(link):
                os.makedirs(os.path.dirname(link), exist_ok=True)
                os.symlink(target, link)
        for path in emptied:
            syscalls.make_read_only(path, whole_tree=False)


@contextlib.contextmanager
def _step(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HostError(f"the cage cannot {what}: {error.strerror}") from None


def _overlay(path: str, scratch: str) -> int:
    """A copy that costs nothing until it is changed. The changes go to `scratch`, or to memory if
    the kernel refuses that: it may be inside the folder, or on an overlay itself.
    """
    status, lower = os.stat(path), os.open(path, os.O_PATH)
    layers = f"lowerdir=/proc/self/fd/{lower},upperdir={scratch}/upper,workdir={scratch}/work"
    os.mkdir(scratch)
    for in_memory in (False, True):
        if in_memory:
            syscalls.mount("tmpfs", scratch, "mode=700")
        for name in ("upper", "work", "copy"):
            os.mkdir(f"{scratch}/{name}")
        with contextlib.suppress(OSError):  # in a user namespace, it stays ours
            os.chown(f"{scratch}/upper", status.st_uid, status.st_gid)
        os.chmod(f"{scratch}/upper", status.st_mode)
        # The first lets folders be renamed, and the second is all that a user namespace allows.
        for option in ("redirect_dir=on", "userxattr"):
            try:
                syscalls.mount("overlay", f"{scratch}/copy", f"{layers},volatile,{option}")
            except OSError as error:
                refusal = error
            else:
                return syscalls.copy_of(f"{scratch}/copy")
    raise refusal


def _pin_folders(view: View) -> None:
    """Keep the folders and links that lead to a protected path from being replaced with others.

    A mount point cannot be renamed. These mounts are covered afterwards, so files can still be.
    """
    protected = [PurePath(path) for path, access in view.places.items() if access in _PROTECTED]
    links = [
        PurePath(link)
        for link, target in view.links.items()
        if any(path.is_relative_to(target) for path in protected)
    ]
    folders = (above for path in (*protected, *links) for above in path.parents)
    for step in sorted(map(str, {*folders, *links})):
        if view.access(step) == view.around(step) == "writable":
            syscalls.attach(syscalls.copy_of(step, follow=False), step)


def _pave(path: str, view: View) -> None:
    """Make the folders that lead to it through a private one, as mount points for that reason."""
    for folder in map(str, reversed(PurePath(path).parents)):
        if view.access(folder) == "private" and not os.path.lexists(folder):
            os.mkdir(folder)
            os.chmod(folder, 0o1777)
            syscalls.attach(syscalls.copy_of(folder), folder)


def _mount_proc(for_root: bool) -> None:
    syscalls.mount("proc", "/proc", "hidepid=ptraceable")
    # Only for root, since a /proc with covered parts keeps a client from building its own sandbox.
    for path in (f"/proc/{name}" for name in _ROOTS_SWITCHES if for_root):
        if os.path.exists(path):
            syscalls.attach(syscalls.copy_of(path), path)
            syscalls.make_read_only(path)


def _mount_dev(devices: Mapping[str, int]) -> None:
    syscalls.mount("tmpfs", "/dev", "mode=755")
    for path, copy in devices.items():
        _show(path, copy, False, "read-only")  # which keeps its mode from being changed
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    os.mkdir("/dev/pts")
    syscalls.mount("devpts", "/dev/pts", "newinstance,ptmxmode=666,mode=620", devices=True)
    os.mknod(_BLANK, 0o444)


def _show(path: str, copy: int, is_folder: bool, access: Access) -> None:
    if not os.path.lexists(path):
        os.makedirs(path if is_folder else os.path.dirname(path), exist_ok=True)
        if not is_folder:
            os.mknod(path)
    syscalls.attach(copy, path)
    if access == "read-only":
        syscalls.make_read_only(path)


def _hide(path: str) -> list[str]:
    """Returns the folder to make read-only, once all that shows inside it is in place."""
    if os.path.isdir(path):
        syscalls.mount("tmpfs", path, "mode=755")
        return [path]
    if os.path.exists(path):
        _show(path, syscalls.copy_of(_BLANK), False, "read-only")
    return []
