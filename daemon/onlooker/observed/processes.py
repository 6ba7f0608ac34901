"""The process tree. A pid names the newest process that was forked with it."""

from onlooker.bundle.events import Exec, Task, Transfer
from onlooker.observed.entities import Image, Moment, Node, Process


class Processes:
    def __init__(self, hosted: bool = False) -> None:
        """In a `hosted` run the command stands for the harness: it is taken to stay to the end,
        and to be the parent of each program that comes from outside after its exit.
        """
        self._hosted = hosted
        self.asker: Process | None = None
        """The parent of what comes from outside: the harness, or who last called on Docker."""
        self.container: Process | None = None
        """The first program of the container that the run started."""
        self.all: list[Process] = []
        """In the order of their birth, so a parent comes before its children."""
        self.by_pid: dict[int, Process] = {}
        self._neighbours: dict[Process, dict[int, Process]] = {}
        self._joined: dict[int, dict[int, Process]] = {}
        self._arriving: dict[int, tuple[Image, int, int, list[bytes]]] = {}
        self._shared: dict[bytes, bytes] = {}
        """One copy of each path, word and environment, since most are used again and again."""

    @property
    def command(self) -> Process | None:
        return self.all[0] if self.all else None

    @property
    def awaits_arguments(self) -> bool:
        return bool(self._arriving)

    def of(self, pid: int, at: Moment) -> Process:
        """A process whose fork was lost is given no parent."""
        return self.by_pid.get(pid) or self._add(Process(pid, None, at))

    def fork(self, event: Task) -> None:
        parent = self.by_pid.get(event.parent) if event.parent else self.asker
        child = self._add(Process(event.pid, parent, Moment(event.seq, event.time)))
        child.depth, child.inner_pid = event.depth, event.inner
        if child.depth:
            self._neighbours[child] = self._namespace_of(child)
            self._neighbours[child][child.inner_pid] = child
        if parent and not (event.parent or self._hosted):
            self.container = self.container or child
        if parent:
            parent.children.append(child)

    def known_to(self, process: Process, inner_pid: int) -> Process | None:
        """Whom a process means by a number of its own pid namespace."""
        return self._neighbours.get(process, {}).get(inner_pid)

    def _namespace_of(self, child: Process) -> dict[int, Process]:
        parent = child.parent
        if parent is None:
            return self._joined.setdefault(child.depth, {})
        kin = () if child.inner_pid == 1 else (parent, *parent.children[-1:])
        return next((self._neighbours[each] for each in kin if each.depth == child.depth), {})

    def exit(self, event: Task) -> None:
        at = Moment(event.seq, event.time)
        process = self.of(event.pid, at)
        if self._hosted and process is self.command:
            self.asker = process
            return
        process.ended = at
        process.status = -(event.result & 0x7F) or event.result >> 8 & 0xFF
        process.threads_left, process.descriptors_left = event.threads, event.descriptors

    def exec(self, event: Exec, streams: list[Node | None]) -> None:
        at = Moment(event.seq, event.time)
        path, asked, cwd, file = self._share([*event.strings[:3], event.file])
        stdin, stdout, stderr = streams
        image = Image(
            at, path, asked, cwd or b"/", file, stdin, stdout, stderr, event.uid, event.euid
        )
        self.of(event.pid, at).images.append(image)
        size = event.argv_size + event.environment_size
        self._arriving[event.pid] = (image, event.argv_size, size, [])

    def arguments(self, piece: Transfer) -> Image | None:
        """Take a piece of an exec's arguments. Returns the image once they have all come."""
        if piece.pid not in self._arriving:
            return None
        image, argv_size, size, pieces = self._arriving[piece.pid]
        pieces.append(piece.data)
        if piece.at + piece.length < size:
            return None
        del self._arriving[piece.pid]
        data = b"".join(pieces)
        image.argv = self._share(data[:argv_size].removesuffix(b"\0").split(b"\0"))
        image.environment = self._shared.setdefault(data[argv_size:], data[argv_size:])
        image.whole = len(data) == size
        return image

    def _share(self, texts: list[bytes]) -> tuple[bytes, ...]:
        return tuple(map(self._shared.setdefault, texts, texts))

    def _add(self, process: Process) -> Process:
        self.all.append(process)
        self.by_pid[process.pid] = process
        return process
