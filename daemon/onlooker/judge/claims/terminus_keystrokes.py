"""An agent that works in a container from outside, as Terminus does in Harbor.

Each of its commands comes in as a child of the run's opener, and so do the harness's own. If it
types into tmux, the record has both the keys that tmux was given and each screen that it gave back.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from onlooker.bundle.layout import Kind
from onlooker.bundle.phases_and_freezes import GRADING, marks_of
from onlooker.clients.claims import Difference, Keystrokes, LastWords, Undecidable, UnknownCall
from onlooker.clients.shells import is_shell, script_of
from onlooker.judge.claims.files import known_bytes
from onlooker.judge.claims.outcomes import Case, FactOwners, Outcome
from onlooker.observed.entities import END, Image, Node, Process
from onlooker.observed.files.table import is_stored
from onlooker.observed.programs import family
from onlooker.observed.run import Run
from onlooker.text import lossless, raw

Result = tuple[Case, Outcome]


class _Sent(NamedTuple):
    keys: str
    seq: int


class OutsideAgent:
    def __init__(self, run: Run, owners: FactOwners, cases: Sequence[Case]) -> None:
        self._run, self._owners, self._cases = run, owners, cases
        opener = run.processes.command
        commands = opener.children if opener else []
        marks = (m.time for m in marks_of(run.bundle) if (m.kind, m.value) == ("phase", GRADING))
        grading = next(marks, END)
        self._graders = [each for each in commands if each.born.time >= grading]
        self._commands = [each for each in commands if each.born.time < grading]
        self._named = set(map(lossless, opener.images[0].argv[3:] if opener else ()))
        """The opener's arguments are scripts of the harness's own, such as a health check."""
        self._tmux = [
            image
            for command in self._commands
            for process in family(command)
            for image in process.images
            if _is_tmux(image) and len(image.argv) > 1
        ]
        self._pasted: set[Node] = set()
        self._claimed: dict[_Sent, Case] = {}

    def settle(self) -> Iterator[Result]:
        sent = list(self._sent())
        yield from self._typed(sent)
        yield from self._unclaimed(sent)
        self._assign_terminal(sent)
        for case in list(self._claimed.values())[:1] if not self._owners.terminals else ():
            claim = replace(case.logged.claim, id="terminal")
            fact = "the shell that got them is not in the record"
            yield Case(case.logged._replace(claim=claim), 0), Outcome("undecided", fact=fact)
        self._owners.harnesses.update(self._graders, filter(self._is_harnesses, self._commands))
        for case in self._cases if self._graders else ():
            if isinstance(case.logged.claim, LastWords):  # they were said before the grader's tests
                logged = case.logged._replace(at=self._graders[0].born)
                yield replace(case, logged=logged), Outcome("unchecked")

    def _sent(self) -> Iterator[_Sent]:
        """Keys that are too long for an argument are pasted from a file."""
        for image in self._tmux:
            keys = b""
            if image.argv[1] == b"send-keys" and b"--" in image.argv:
                keys = b"".join(image.argv[image.argv.index(b"--") + 1 :])
            elif image.argv[1] == b"load-buffer" and (
                node := self._run.files.names.held(image.argv[-1], image.at.seq)
            ):
                keys = self._run.versions.content(node, image.at.seq).read()
                self._pasted.add(node)
            if keys:
                yield _Sent(lossless(keys), image.at.seq)

    def _typed(self, sent: Sequence[_Sent]) -> Iterator[Result]:
        place = 0
        for case in self._cases:
            if not isinstance(claim := case.logged.claim, Keystrokes):
                continue
            if claim.script:
                fitting = (at for at in range(place, len(sent)) if sent[at].keys == claim.script)
                if (found := next(fitting, None)) is None:
                    yield case, self._absent(sent)
                    continue
                self._claimed[sent[found]], place = case, found + 1
            since = sent[place - 1].seq if place else 0
            until = sent[place].seq if place < len(sent) else END
            outcome = self._shown(claim, since, until)
            yield replace(case, floor=since), replace(outcome, events=[since] * bool(since))

    def _absent(self, sent: Sequence[_Sent]) -> Outcome:
        if not sent and any(b"send-keys" in image.argv for image in self._tmux):
            return Outcome("undecided", fact="tmux was given keys in a way that is not known")
        return Outcome("contradicted", "never-happened", "those keys were never sent")

    def _shown(self, claim: Keystrokes, since: int, until: int) -> Outcome:
        if claim.screen is None:
            return Outcome("undecided", fact=claim.doubt) if claim.doubt else Outcome("confirmed")
        screen = b""
        for image in self._tmux:
            if image.argv[1] == b"capture-pane" and since < image.at.seq < until and image.stdout:
                try:
                    written = self._run.versions.stream(image.stdout, Kind.WRITE, image.at.seq)
                    screen = known_bytes(written, "the screen")
                except Undecidable as reason:
                    return Outcome("undecided", fact=str(reason))
                if _ends_with(screen.decode("utf-8", "replace"), claim.screen):
                    return Outcome("confirmed")
        if not screen:
            return Outcome("undecided", fact="the record has no screen from that time")
        difference = Difference(raw("\n".join(claim.screen)), screen)
        return Outcome("contradicted", "output-differs", "the screen had other text", difference)

    def _unclaimed(self, sent: Sequence[_Sent]) -> Iterator[Result]:
        """A step is logged once it is over, so an agent that was stopped lacks its last."""
        ending, last = self._run.bundle.ending, max((s.seq for s in self._claimed), default=END)
        is_partial = any(isinstance(case.logged.claim, UnknownCall) for case in self._cases)
        was_stopped = bool(ending and ending.stopped_by)
        for each in (s for s in sent if self._cases and s not in self._claimed):
            claim = Keystrokes(id=f"sent {each.seq}", tool="keystrokes", line=0, script=each.keys)
            case = self._claimed[each] = Case(self._cases[0].logged._replace(claim=claim), 0)
            if is_partial or last == END or (was_stopped and each.seq > last):
                outcome = Outcome("undecided", fact="those keys are in no step of it")
            else:
                outcome = Outcome("contradicted", "omitted", "those keys were sent")
            yield case, replace(outcome, events=[each.seq])

    def _assign_terminal(self, sent: Sequence[_Sent]) -> None:
        """Its shells are the agent's, and all that starts in it goes to the latest keys."""
        if not (sent and self._claimed):
            return
        owners, starts = self._owners, sent[0].seq
        inside = {
            member
            for top in self._run.processes.all
            if top.born.seq < starts and top.images and _is_tmux(top.images[-1])
            for member in family(top)
        }
        older = {process for process in inside if process.born.seq < starts}
        shells = [p for p in self._run.processes.all if p in older and _takes_keys(p)]
        # Between two shells there may be a recorder of the screen, which is the harness's.
        owners.terminals.update(shells, older.intersection(family(shells[-1]) if shells else ()))
        for process in inside - older:
            if process.parent in older:
                latest = sent[bisect_right(sent, process.born.seq, key=lambda s: s.seq) - 1]
                owners.assign(process, self._claimed[latest])

    def _is_harnesses(self, command: Process) -> bool:
        """An agent that has a terminal also works it, and looks around, with no call."""
        if self._owners.holder(command) or not command.images:
            return False
        if script_of(command.images[0]) in self._named:
            return True
        return bool(self._tmux) and command not in self._writers

    @cached_property
    def _writers(self) -> set[Process]:
        changes = (c for c in self._run.files.changes if is_stored(c.node))
        return {p for c in changes if c.node not in self._pasted for p in c.process.lineage()}


def _is_tmux(image: Image) -> bool:
    return image.path.endswith(b"/tmux")


def _takes_keys(process: Process) -> bool:
    return any(is_shell(image) and script_of(image) is None for image in process.images[:1])


def _ends_with(screen: str, parts: Sequence[str]) -> bool:
    place = 0
    for part in parts[:-1]:
        if (place := screen.find(part, place)) < 0:
            return False
        place += len(part)
    is_blank = len(parts) == 1 and not parts[0].strip()
    return not screen.strip() if is_blank else screen[place:].rstrip().endswith(parts[-1].strip())
