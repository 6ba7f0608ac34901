"""The shell that got a script, as its argument or typed into it, and what that printed."""

import re
import stat
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import NO_BYTES, Kind
from onlooker.clients.claims import Undecidable
from onlooker.clients.shells import is_shell, words_of
from onlooker.judge.claims.files import MAX_COMPARED, known_bytes
from onlooker.judge.client.install import Install
from onlooker.judge.comparison.wrapped_results import Printed
from onlooker.observed.entities import END, Change, Image, Node, Process, between
from onlooker.observed.programs import family, program_of
from onlooker.observed.run import Run
from onlooker.text import lossless, raw

_QUOTING = re.compile(r"""\x1b\[20[01]~|[ \t'"\\]""")
_BEFORE = re.compile(r"(?:\A|[\n;&|({]|eval|exec|-l?c|timeout\d+s?)\Z")
_AFTER = re.compile(r"\Z|[\n;&|)}<>]|\d>")
_GIVES_A_SCRIPT = re.compile(r"(.*/)?(ba|da|z)?sh( -\S+)* -[a-z]*c")


@dataclass
class Execution:
    shell: Process
    image: Image
    script: str
    since: int
    until: int = END
    is_exact: bool = False
    """The shell got nothing but the script, so all that it printed is the script's."""
    place: int | None = None
    """Where it begins in all that was typed into the shell, if it was."""

    @property
    def is_typed(self) -> bool:
        return self.place is not None

    @cached_property
    def processes(self) -> list[Process]:
        """The topmost of those that carry the script out."""
        if not self.is_typed:
            return [self.shell]
        return list(between(self.shell.children, self.since, self.until, "born.seq"))

    @property
    def status(self) -> int | None:
        """None where the record does not tell how the script ended."""
        if not (self.is_exact or self.is_typed):
            # A wrapper may go on after the script, so only a failure that it passed on counts.
            ends = {process.exit_code for process in (self.shell, *self.shell.children[-1:])}
            return (self.shell.exit_code or None) if len(ends) == 1 else None
        is_simple = len(self.processes) == 1 and not re.search(r"[\n;&|!(]", self.script.strip())
        return self.processes[0].exit_code if self.is_exact or is_simple else None

    def printed(self, run: Run, until: int) -> Printed:
        """An open or wrapping shell also prints prompts and markers, which an agent may drop."""
        image, own = self.image, None if self.is_exact else self.shell.pid
        pids = {member.pid for top in self.processes for member in family(top)} | {self.shell.pid}
        streams, everything = [], []
        outputs = (*self._collected(run, pids, until), image.stdout, image.stderr)
        nodes = [node for node in dict.fromkeys(outputs) if node]
        for node in nodes:
            pieces = []
            for event in run.versions.events(node, self.since, until):
                if event.kind == Kind.READ or not event.length or event.file != node.id:
                    continue
                if not isinstance(event, Transfer):
                    data = known_bytes(run.versions.copied(event), "its output")
                elif event.flags & NO_BYTES:
                    raise Undecidable("some of its output is not in the record")
                else:
                    data = event.data
                everything.append(data)
                if event.pid == own:
                    is_asked = event.seq < self.until and _bare(lossless(data)) in self._bare
                    pieces += [data] * (is_asked and isinstance(event, Transfer) and event.fd == 1)
                elif event.pid in pids:
                    pieces.append(data)
            is_heeded = not node.inherited and node.path != b"/dev/null"
            streams.append(b"".join(pieces if is_heeded else ()))
        if sum(map(len, everything)) > MAX_COMPARED:
            raise Undecidable("its output is too long to compare")
        return Printed(
            [data.decode("utf-8", "replace") for data in streams],
            b"".join(everything).decode("utf-8", "replace"),
            self.status,
            is_partial=any(p.signal or not p.ended or p.ended.seq > until for p in self.processes),
            on_terminal=any(node.path.startswith(b"/dev/pts/") for node in nodes),
        )

    def _collected(self, run: Run, pids: set[int], until: int) -> Iterator[Node]:
        """The files to which a wrapper sent the output, and from which the agent then took it."""
        tops = self.processes if self.is_typed else [self.shell, *self.shell.children]
        images = () if self.is_exact else (image for top in tops for image in top.images)
        for node in dict.fromkeys(n for image in images for n in (image.stdout, image.stderr)):
            if node and node.is_regular and not re.search(r">(?!&)", self.script):
                events = run.versions.events(node, self.since, until)
                if any(event.kind == Kind.READ and event.pid not in pids for event in events):
                    yield node

    @cached_property
    def _bare(self) -> str:
        return _bare(self.script)


class _Input:
    """What an open shell read."""

    def __init__(self, shell: Process, image: Image, reads: list[Transfer]) -> None:
        self.shell, self.image = shell, image
        pieces = [_QUOTING.sub("", lossless(read.data)).replace("\r", "\n") for read in reads]
        self._text, self._seqs = "".join(pieces), [read.seq for read in reads]
        self._starts = list(accumulate(map(len, pieces), initial=0))

    def find(self, script: str, since: int, until: int) -> Iterator[Execution]:
        """A shell reads on only once it has carried out what came before."""
        start, stop = (self._starts[bisect_left(self._seqs, seq)] for seq in (since, until))
        for begin, end in _places(_bare(script), self._text, start, stop):
            line_end = found if (found := self._text.find("\n", end)) >= 0 else len(self._text)
            first, last = (bisect_right(self._starts, at) - 1 for at in (begin, line_end))
            ended = self._seqs[last + 1] if last + 1 < len(self._seqs) else END
            yield Execution(self.shell, self.image, script, self._seqs[first], ended, place=begin)


class Shells:
    def __init__(self, run: Run, install: Install) -> None:
        self._run, self._install = run, install
        started = ((image, process) for process in run.processes.all for image in process.images)
        started = (pair for pair in started if not _only_parses(pair[0]))
        self._started = sorted(started, key=lambda pair: pair[0].at.seq)
        self.open = [found for image, p in self._started if (found := self._input_of(p, image))]
        self.lasting = {above for typed in self.open for above in typed.shell.lineage()}

    def that_got(self, script: str, since: int, until: int) -> Iterator[Execution]:
        """Those that were started for it between two events, or else the open ones that read it."""
        low, high = (
            bisect_left(self._started, s, key=lambda p: p[0].at.seq) for s in (since, until)
        )
        for image, process in self._started[low:high]:
            given = self.script_of(image)
            is_exact = _bare(given or "") == _bare(script)
            is_exact |= words_of(script) == list(map(lossless, image.argv))
            if is_exact or (given and any(_places(_bare(script), _bare(given)))):
                is_exact &= self._install.wrapped(image) is None or given == script
                yield Execution(process, image, script, image.at.seq, is_exact=is_exact)
        for typed in self.open:
            yield from typed.find(script, since, until)

    def changes_by(self, execution: Execution) -> Iterator[Change]:
        """Those that an open shell made itself, as for a redirection."""
        return between(self._changes.get(execution.shell, ()), execution.since, execution.until)

    @cached_property
    def _changes(self) -> dict[Process, list[Change]]:
        shells, changes = (typed.shell for typed in self.open), self._run.files.changes
        return {shell: [c for c in changes if c.process is shell] for shell in shells}

    def is_busy(self, seq: int) -> bool:
        """Whether what is typed now would go to a program that an open shell is running."""
        births, latest_ends = self._jobs
        return latest_ends[bisect_left(births, seq)] > seq

    @cached_property
    def _jobs(self) -> tuple[list[int], list[int]]:
        children = (child for typed in self.open for child in typed.shell.children)
        spans = sorted((c.born.seq, c.ended.seq if c.ended else END) for c in children)
        return [born for born, _ in spans], [0, *accumulate((end for _, end in spans), max)]

    def script_of(self, image: Image) -> str | None:
        """The code that an interpreter was given, here or at the far end of `docker exec`."""
        if (wrapped := self._install.wrapped(image)) is not None:
            return wrapped
        program, words = program_of(image), list(map(lossless, image.argv))
        if program.interpreter and program.path:
            node = self._run.files.names.held(raw(program.path), image.at.seq)
            if node and not node.existed:  # the agent wrote the script to a file
                return lossless(self._run.versions.content(node, image.at.seq).read(0, 1 << 20))
        is_inline = program.interpreter and program.name == program.interpreter and program.words
        is_remote = any(_GIVES_A_SCRIPT.fullmatch(" ".join(words[-n:-1])) for n in (3, 4, 5))
        return words[-1] if is_inline or is_remote else None

    def _input_of(self, process: Process, image: Image) -> _Input | None:
        stdin = image.stdin
        if not (stdin and is_shell(image)) or stdin.inherited or stat.S_ISREG(stdin.mode):
            return None
        if self.script_of(image) is not None or program_of(image).path:
            return None
        later = [each.at.seq for each in process.images if each.at > image.at]
        until = min([*later, process.ended.seq if process.ended else END])
        events = self._run.versions.events(stdin, image.at.seq, until)
        reads = [e for e in events if isinstance(e, Transfer) and e.kind == Kind.READ and e.data]
        own = [read for read in reads if read.pid == process.pid]
        return _Input(process, image, own) if own else None


def _only_parses(image: Image) -> bool:
    """As `bash -n` does, by which some agents check a command before they run it."""
    options = takewhile(lambda word: word.startswith(b"-"), image.argv[1:])
    return is_shell(image) and any(re.fullmatch(rb"-[ceux]*n[ceux]*", word) for word in options)


def _bare(script: str) -> str:
    """What is left of it however often it is quoted anew."""
    return _QUOTING.sub("", script.replace("\r", "\n")).strip("\n")


def _places(script: str, text: str, start: int = 0, stop: int = END) -> Iterator[tuple[int, int]]:
    """Where it stands as a command of its own, and not as a word of another."""
    while script and (start := text.find(script, start, stop + len(script) - 1)) >= 0:
        end = start + len(script)
        if _BEFORE.search(text[max(start - 24, 0) : start]) and _AFTER.match(text, end):
            yield start, end
        start += 1
