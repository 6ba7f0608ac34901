"""A builder of events: a test tells what some processes did, and gets a sealed bundle of it.

Nothing runs and nothing needs root. Files exist only in memory, and each step adds the records that
the probes would have made. `tests/observed/test_story.py` holds the two together.

    story.put("a.txt", "old")
    command = story.start("sh", "job.sh")
    command.write_file("a.txt", "new")
    assert story.open().read_file("a.txt") == b"new"
"""

import contextlib
import errno
import hashlib
import itertools
import os
import posixpath
import socket
import stat
import struct
from dataclasses import dataclass, field

import msgpack
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import onlooker
from onlooker.bundle.frames import DiskEntry, Ending, FrameKind, Loss
from onlooker.bundle.layout import FILE_ID, Flag, Kind, Route
from onlooker.bundle.manifest import Assignment, Manifest
from onlooker.bundle.phases_and_freezes import Mark
from onlooker.bundle.seal import key_id
from onlooker.bundle.writer import BundleWriter
from tests.support.forging import record

RECORDER = 100
"""The recorder's pid."""
_KEY = Ed25519PrivateKey.generate()
SIGNER = key_id(_KEY.public_key().public_bytes_raw())

_STARTED, _STEP = 10**12, 100_000
_BRIEF = "/tmp/onlooker-brief/task.md"
_PIECE = 16384
_DEVICE, _UID = 2049, 1000
_NO_VALUE = (1 << 64) - 1
_FILESYSTEMS = {stat.S_IFIFO: 0x50495045, stat.S_IFCHR: 0x01021994}
_EXT4 = 0xEF53
_OPEN_FLAGS = {
    "r": os.O_RDONLY,
    "r+": os.O_RDWR,
    "w": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "a": os.O_WRONLY | os.O_CREAT | os.O_APPEND,
}


def _bytes(data):
    return data.encode() if isinstance(data, str) else bytes(data)


def _strings(*texts):
    return b"".join(os.fsencode(text) + b"\0" for text in texts)


@dataclass(eq=False)
class Inode:
    number: int
    mode: int
    data: bytearray = field(default_factory=bytearray)
    """A file's content, a link's target, or what waits in a pipe."""
    changed: bool = False

    @property
    def id(self):
        return FILE_ID.pack(_DEVICE, 1, self.number)

    @property
    def is_regular(self):
        return stat.S_ISREG(self.mode)


@dataclass(eq=False)
class OpenFile:
    """What descriptors share, across a fork too."""

    inode: Inode
    path: str
    flags: int
    position: int = 0
    ends: dict | None = None
    """Of a socket: the fields of its record."""


class Story:
    def __init__(self, folder, work="/work", home="/home/user"):
        """Its bundle goes into `folder`, the only path here that is real."""
        self.folder, self.work, self.home = folder, str(work), str(home)
        self.env = {"HOME": self.home, "TMPDIR": "/tmp", "PATH": "/usr/bin:/bin"}
        self.disk, self.running = {}, []
        self.time = _STARTED
        self._numbers = itertools.count(RECORDER + 10)
        self._frames, self._blobs = [], bytearray()
        self._lost = self._command = self._bundle = None
        self.has_room = True
        self.create("/dev/null", stat.S_IFCHR | 0o666)
        for path in self.work, self.home, "/tmp":
            self.create(path, stat.S_IFDIR | 0o755)

    def put(self, name, content):
        """A file that is there at the start. Later, a change that the probes do not see."""
        path = posixpath.join(self.work, name)
        inode = self.disk.get(path) or self.create(path, stat.S_IFREG | 0o644)
        inode.data[:], inode.changed = _bytes(content), True

    def start(self, *argv, brief=None, **assignment):
        """Start the command. `assignment` is what the run was asked for, such as its `nonces`."""
        self._assignment = Assignment(list(argv), self.work, self.work, brief, **assignment)
        self._survey("before", self._workspace())
        for inode in self.disk.values():
            inode.changed = False
        null = OpenFile(self.disk["/dev/null"], "/dev/null", os.O_RDWR)
        streams = dict.fromkeys(range(3), null)
        if brief is not None:
            self.put(_BRIEF, brief)
            streams[0] = OpenFile(self.disk[_BRIEF], _BRIEF, os.O_RDONLY)
        self._command = Process(self, 0, self.work, self.env, streams)
        self._command.keeps_reads = True
        return self._command.exec(*argv)

    def mark(self, kind, value=""):
        self.time += _STEP
        self._frames.append((FrameKind.MARK, msgpack.packb(Mark(kind, value, self.time))))

    def wait(self, seconds):
        self.time += int(seconds * 1e9)

    @contextlib.contextmanager
    def losing_events(self, reason="the ring was full"):
        """What happens within is only counted."""
        self._lost, since = 0, self.time
        yield
        self._frames.append(Loss(reason, self._lost, since, self.time))
        self._lost = None

    @contextlib.contextmanager
    def losing_bytes(self):
        """The reads and writes within are recorded, but their bytes find no room."""
        self.has_room = False
        yield
        self.has_room = True

    def attach(self, phase, files):
        """Names and contents that the caller seals with the run."""
        for name, data in files:
            entry = DiskEntry(name, stat.S_IFREG, len(data), 0, 0, len(self._blobs))
            self._blobs += data
            survey = msgpack.packb({"phase": phase, "entries": [entry]})
            self._frames += [(FrameKind.BLOB, data), (FrameKind.SURVEY, survey)]

    def seal(self, **ending):
        """End whatever still runs, look at the disk, and give the bundle's path."""
        if not self._bundle:
            for process in self.running[::-1]:
                process.exit()
            self._survey("after", [path for path in self._workspace() if self.disk[path].changed])
            ending = {"surveyed": True, "status": self._command.status} | ending
            self._bundle = self._write(Ending(self.time + _STEP, **ending))
        return self._bundle

    def verify(self, **options):
        return onlooker.verify(self.seal(), **{"trust": [SIGNER]} | options)

    def open(self):
        return onlooker.open_bundle(self.seal())

    # The rest is for processes.

    def number(self):
        return next(self._numbers)

    def create(self, path, mode):
        if (parent := posixpath.dirname(path)) not in self.disk and parent != path:
            self.create(parent, stat.S_IFDIR | 0o755)
        self.link(path, Inode(self.number(), mode))
        return self.disk[path]

    def link(self, path, inode):
        self.disk[path] = inode
        inode.changed = self.disk[posixpath.dirname(path)].changed = True

    def unlink(self, path):
        self.disk[posixpath.dirname(path)].changed = True
        return self.disk.pop(path)

    def below(self, top):
        return sorted(path for path in self.disk if f"{path}/".startswith(f"{top}/"))

    def emit(self, layout, tail=b"", same_call=False, **values):
        assert not self._bundle, "the story is over"
        self.time += 0 if same_call else _STEP
        if self._lost is not None:
            self._lost += 1
            return
        if not isinstance(self._frames[-1], bytearray):
            self._frames.append(bytearray())
        self._frames[-1] += record(layout, tail, entered=self.time - 1, time=self.time, **values)

    def _workspace(self):
        return self.below(self.work)

    def _survey(self, phase, paths):
        entries, start = [], len(self._blobs)
        for path in paths:
            inode = self.disk[path]
            data = bytes(inode.data)
            entry = DiskEntry(os.fsencode(path), inode.mode, len(data), inode.number, _DEVICE)
            if inode.is_regular:
                entry = entry._replace(blob=len(self._blobs), sha256=hashlib.sha256(data).digest())
                self._blobs += data
            elif stat.S_ISLNK(inode.mode):
                entry = entry._replace(target=data)
            elif phase == "after":
                inside = (posixpath.split(os.fsencode(other)) for other in self.disk)
                entry = entry._replace(names=sorted(n for top, n in inside if top == entry.path))
            entries.append(entry)
        self._frames.append((FrameKind.SURVEY, msgpack.packb({"phase": phase, "entries": entries})))
        self._frames.append((FrameKind.BLOB, bytes(self._blobs[start:])))

    def _write(self, ending):
        host = {"name": "story", "kernel": "6.1.0", "machine": "x86_64"}
        recorder = {"version": onlooker.__version__, "loader": "story", "probes": ""}
        pids = [RECORDER, RECORDER + 1, RECORDER + 2]
        manifest = Manifest(self._assignment, host, recorder, False, pids, _STARTED, 10**18)
        self.folder.mkdir()
        folder = os.open(self.folder, os.O_DIRECTORY)
        try:
            writer = BundleWriter(folder, manifest)
            for frame in self._frames:
                if isinstance(frame, bytearray):
                    writer.append_events(bytes(frame))
                elif isinstance(frame, Loss):
                    writer.append_loss(frame)
                else:
                    writer.append(*frame)
            writer.seal([], ending, _KEY)
        finally:
            os.close(folder)
        return self.folder


class Process:
    def __init__(self, story, parent, cwd, env, files):
        self.story, self.cwd, self.env, self.files = story, cwd, env, dict(files)
        self.pid, self.status, self.keeps_reads = story.number(), None, False
        self._named = {}
        story.running.append(self)
        self._emit("task_record", Kind.FORK, started=story.time, parent=parent, inner=self.pid)

    def fork(self):
        return Process(self.story, self.pid, self.cwd, self.env, self.files)

    def exec(self, *argv):
        """A program that the story has not made is taken to be installed."""
        asked = argv[0] if "/" in argv[0] else f"/usr/bin/{argv[0]}"
        path = "/usr/bin/dash" if asked in ("/bin/sh", "/usr/bin/sh") else self.path(asked)
        program = self.story.disk.get(path) or self.story.create(path, stat.S_IFREG | 0o755)
        self.files = {fd: self.files[fd] for fd in range(3)}  # the others close on exec
        streams = zip(("stdin", "stdout", "stderr"), map(self._name, range(3)), strict=True)
        words, variables = _strings(*argv), _strings(*map("=".join, self.env.items()))
        fields = {name: file.inode.id for name, file in streams} | {"uid": _UID, "euid": _UID}
        fields |= {"file": program.id, "argv_size": len(words), "environment_size": len(variables)}
        self._emit("exec_record", Kind.EXEC, _strings(path, asked, self.cwd), **fields)
        self._pieces(Kind.ARGUMENTS, words + variables)
        return self

    def spawn(self, *argv, cwd=None, env=None, stdin=None, stdout=None, stderr=None):
        """Fork and exec. Each stream is one of our descriptors."""
        child = self.fork()
        child.cwd, child.env = self.path(cwd or "."), self.env if env is None else env
        for number, given in enumerate((stdin, stdout, stderr)):
            child.files[number] = self.files[number if given is None else given]
        return child.exec(*argv)

    def exit(self, status=0):
        """A negative status is the signal that ended it."""
        self.status = status
        self.story.running.remove(self)
        self._emit("task_record", Kind.EXIT, result=status << 8 if status >= 0 else -status)

    def kill(self, pid, signal):
        self._emit(
            "route_record", Kind.ACTION, b"\0\0", route=Route.SIGNAL, target=pid, value=signal
        )

    def path(self, name):
        return posixpath.normpath(posixpath.join(self.cwd, name))

    def open(self, name, mode="r"):
        """Gives a descriptor, or None if there is no such file. Only a last link is followed."""
        path, flags, disk = self.path(name), _OPEN_FLAGS[mode], self.story.disk
        if path in disk and stat.S_ISLNK(disk[path].mode):
            path = posixpath.join(posixpath.dirname(path), os.fsdecode(bytes(disk[path].data)))
        if (is_new := path not in disk) and not flags & os.O_CREAT:
            fields = {"result": -errno.ENOENT, "fd": -1, "open_flags": flags}
            self._emit("file_record", Kind.OPEN, _strings(*self._base(name)), **fields)
            return None
        inode = self.story.create(path, stat.S_IFREG | 0o644) if is_new else disk[path]
        if flags & os.O_TRUNC:
            inode.data[:], inode.changed = b"", True
        fd = self._add(file := OpenFile(inode, path, flags & ~os.O_CREAT))
        self._named[fd] = file
        self._describe(Kind.OPEN, fd, name, flags=Flag.CREATED * is_new, result=fd)
        return fd

    def pipe(self):
        """The descriptors of its reading and its writing end."""
        inode = Inode(self.story.number(), stat.S_IFIFO | 0o600)
        return [self._add(OpenFile(inode, "/", way)) for way in (os.O_RDONLY, os.O_WRONLY)]

    def write(self, fd, data, at=None):
        file, data = self._name(fd), _bytes(data)
        inode, position, appends = file.inode, -1, bool(file.flags & os.O_APPEND)
        if inode.is_regular:
            position = len(inode.data) if appends else file.position if at is None else at
            inode.data += bytes(max(position - len(inode.data), 0))
            inode.data[position : position + len(data)], inode.changed = data, True
            file.position = position + len(data) if at is None else file.position
        elif stat.S_ISFIFO(inode.mode):
            inode.data += data
        self._pieces(
            Kind.WRITE, data, Flag.APPEND * appends, file=inode.id, position=position, fd=fd
        )

    def read(self, fd):
        """All that is there: the rest of a file, or what waits in a pipe or a socket."""
        file = self._name(fd)
        inode, position = file.inode, file.position if file.inode.is_regular else -1
        data = bytes(inode.data[max(position, 0) :])
        if inode.is_regular:
            file.position += len(data)
        else:
            inode.data.clear()
        if self._keeps(file):
            self._pieces(Kind.READ, data, file=inode.id, position=position, fd=fd)
        return data

    def write_file(self, name, data, mode="w"):
        self.write(fd := self.open(name, mode), data)
        del self.files[fd]

    def read_file(self, name):
        data = self.read(fd := self.open(name))
        self.read(fd)  # as any reader does, to find the end
        del self.files[fd]
        return data

    def print(self, text):
        self.write(1, text)

    def mkdir(self, name):
        self.story.create(self.path(name), stat.S_IFDIR | 0o755)
        self._change(Kind.MKDIR, *self._base(name), value=0o777)

    def rename(self, old, new):
        source, target = self.path(old), self.path(new)
        moved = {path: self.story.disk[path] for path in self.story.below(source)}
        for path in reversed(moved):
            self.story.unlink(path)
        for path, inode in moved.items():
            self.story.link(target + path.removeprefix(source), inode)
        self._change(Kind.RENAME, *self._base(old), *self._base(new))

    def link(self, old, new):
        self.story.link(self.path(new), self.story.disk[self.path(old)])
        self._change(Kind.LINK, *self._base(old), *self._base(new))

    def symlink(self, target, name):
        self.story.create(self.path(name), stat.S_IFLNK | 0o777).data += os.fsencode(target)
        self._change(Kind.SYMLINK, *self._base(name), *self._base(target))

    def unlink(self, name):
        self.story.unlink(self.path(name))
        self._change(Kind.UNLINK, *self._base(name))

    def chmod(self, name, mode):
        inode = self.story.disk[self.path(name)]
        inode.mode, inode.changed = stat.S_IFMT(inode.mode) | mode, True
        self._change(Kind.CHMOD, *self._base(name), value=mode)

    def connect(self, port, host="127.0.0.1"):
        """A TCP connection to a peer outside the run. Gives its descriptor."""
        inode, peer = Inode(self.story.number(), stat.S_IFSOCK | 0o777), socket.inet_aton(host)
        ends = {"file": inode.id, "family": socket.AF_INET, "type": socket.SOCK_STREAM}
        ends |= {"local": socket.inet_aton("127.0.0.1"), "local_port": 40000 + inode.number}
        ends |= {"peer": peer, "peer_port": port}
        fd = self._add(OpenFile(inode, "", os.O_RDWR, ends=ends))
        address = struct.pack("<H", socket.AF_INET) + struct.pack(">H", port) + peer
        self._emit("socket_record", Kind.CONNECT, fd=fd, address=address, address_size=16, **ends)
        self.keeps_reads = True
        return fd

    def bind(self, port):
        """A TCP port on loopback."""
        host = socket.inet_aton("127.0.0.1")
        ends = {"file": Inode(self.story.number(), 0).id, "local": host, "local_port": port}
        ends |= {"family": socket.AF_INET, "type": socket.SOCK_STREAM}
        address = struct.pack("<H", socket.AF_INET) + struct.pack(">H", port) + host
        self._emit("socket_record", Kind.BIND, address=address, address_size=16, **ends)

    def receive(self, fd, data):
        """The peer sends this, and we read it."""
        self.files[fd].inode.data += _bytes(data)
        self.read(fd)

    def http(self, fd, request, body="", status=200, reply="", headers=()):
        """One exchange. `request` is a method and a target, and `headers` are the reply's."""

        def message(*lines, content):
            head = [*lines, f"Content-Length: {len(content)}", "", ""]
            return "\r\n".join(head).encode() + content

        ends = self.files[fd].ends
        host = f"Host: {socket.inet_ntoa(ends['peer'])}:{ends['peer_port']}"
        self.write(fd, message(f"{request} HTTP/1.1", host, content=_bytes(body)))
        self.receive(fd, message(f"HTTP/1.1 {status} Status", *headers, content=_bytes(reply)))

    def _emit(self, layout, kind, tail=b"", **values):
        self.story.emit(layout, tail, kind=kind, pid=self.pid, tid=self.pid, **values)

    def _add(self, file):
        fd = next(number for number in itertools.count(3) if number not in self.files)
        self.files[fd] = file
        return fd

    def _base(self, name):
        return "" if name.startswith("/") else self.cwd, name

    def _change(self, kind, *strings, value=_NO_VALUE):
        self._emit("name_record", kind, _strings(*strings), value=value)

    def _keeps(self, file):
        is_stream = file.ends or stat.S_ISFIFO(file.inode.mode)
        kept = f"{self.story.work}/", _BRIEF
        return bool(self.keeps_reads or is_stream or file.path.startswith(kept))

    def _name(self, fd):
        """The probes describe a descriptor that a process did not open, at its first use."""
        if self._named.get(fd) is not (file := self.files[fd]):
            self._named[fd] = file
            if file.ends:
                self._emit("socket_record", Kind.SOCKET, fd=fd, **file.ends)
            else:
                self._describe(Kind.FILE, fd, flags=Flag.DETACHED * (file.path == "/"))
        return file

    def _describe(self, kind, fd, *asked, flags, result=0):
        inode = (file := self.files[fd]).inode
        fields = {"file": inode.id, "size": len(inode.data) * inode.is_regular, "mode": inode.mode}
        fields |= {"filesystem": _FILESYSTEMS.get(stat.S_IFMT(inode.mode), _EXT4)}
        fields |= {"open_flags": file.flags, "fd": fd, "result": result}
        flags |= Flag.KEPT * self._keeps(file)
        self._emit("file_record", kind, _strings(file.path, *asked), flags=flags, **fields)

    def _pieces(self, kind, data, flags=0, **values):
        values["result"] = len(data)
        if not self.story.has_room:
            self._emit("io_record", kind, flags=flags | Flag.NO_ROOM, length=len(data), **values)
            return
        for at in range(0, len(data) or 1, _PIECE):
            piece = data[at : at + _PIECE]
            fields = {"flags": flags, "at": at, "length": len(piece), "same_call": at > 0}
            self._emit("io_record", kind, piece, **fields, **values)
