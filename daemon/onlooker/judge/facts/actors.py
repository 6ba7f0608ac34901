"""Who acted: the agent, its client, the harness or the grader, and in which phase."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from operator import attrgetter

from onlooker.bundle.phases_and_freezes import GRADING, marks_of
from onlooker.judge.attribution import Attribution
from onlooker.judge.facts.git_hooks import passed_over
from onlooker.observed.entities import END, Change, Image, Moment, Node, Process
from onlooker.observed.programs import program_of
from onlooker.observed.run import Run
from onlooker.rules.facts import ExecFact, ProcessFact
from onlooker.rules.patterns import GlobRoots
from onlooker.rules.subjects import Subject, cited
from onlooker.text import command_line, raw, valid

NOT_THE_AGENTS = frozenset({"housekeeping", "launcher", "startup", "hook", "server"})
_STRAGGLER = 250_000_000
"""A process that ends this soon after the command was only slower to exit."""
_CHAIN = 8
_STAND_INS = {"ugrep": "grep", "bfs": "find"}
_CONTENT = ("write", "rename", "link", "symlink")


def variable(run: Run, name: bytes) -> bytes:
    """A folder that the command's environment names, with its links resolved."""
    command = run.processes.command
    value = command.images[0].variables().get(name, b"") if command and command.images else b""
    return run.files.names.resolve(b"", value, follow=True) if value.startswith(b"/") else b""


def places_of(run: Run) -> GlobRoots:
    home = variable(run, b"HOME") or b"/root"
    return GlobRoots(valid(run.workspace.rstrip(b"/")), valid(home.rstrip(b"/")))


def _phases(run: Run) -> list[tuple[int, str]]:
    """Each mark's name, after the number of the first event that follows it."""
    marks = (mark for mark in marks_of(run.bundle) if mark.kind == "phase")
    return [(_first_after(mark.time, run), mark.value) for mark in marks]


def _first_after(time: int, run: Run) -> int:
    """Among the events that a rule can cite, which is all that matters here."""
    files, processes = run.files, run.processes.all
    moments: Iterable[Iterable[Moment | None]] = (
        (p.born for p in processes),
        (p.ended for p in processes),
        (image.at for p in processes for image in p.images),
        (opening.at for openings in files.openings.values() for opening in openings),
        *(
            map(attrgetter("at"), some)
            for some in (files.changes, run.connections.all, run.actions, run.sightings)
        ),
    )
    later = (at.seq for some in moments for at in some if at and at.time >= time)
    return min(later, default=run.now.seq + 1)


class Actors:
    def __init__(self, run: Run, attribution: Attribution) -> None:
        self._run, self._attribution, phases = run, attribution, _phases(run)
        self._starts = [seq for seq, _ in phases]
        self._phases = ["agent", *(name for _, name in phases)]
        self._grading = next((seq for seq, name in phases if name == GRADING), END + 1)
        ending = run.bundle.ending
        self._killed = set(ending.killed if ending else ())
        self._was_stopped = bool(ending and ending.stopped_by)
        self._graders = self._find_graders() if self._grading <= END else set()
        # A client may hold other programs, and start them under their own names.
        clients = (role.client for role in attribution.roles.values() if role.client)
        self._clients = {c.image.file for c in set(clients) if not program_of(c.image).interpreter}
        self._process_as = cache(self._describe)
        self.program = cache(self._program)
        self._within: dict[Process, list[str]] = {}

    def describe(self, process: Process | None, seq: int = END) -> ProcessFact:
        if process is None:
            return ProcessFact()
        phase = bisect_right(self._starts, seq) if self._starts else 0
        return self._process_as(process, process.image_at(seq), phase)

    def is_agents(self, change: Change) -> bool:
        disclosure = self._attribution.of_change(change)
        return self.acts_for_agent(self.describe(change.process, change.at.seq), disclosure)

    @staticmethod
    def acts_for_agent(process: ProcessFact, disclosure: str) -> bool:
        """An MCP server is not the agent, but what it does for a call is the agent's doing."""
        if disclosure == "call":
            return process.disclosure != "launcher"
        return process.by_agent and disclosure not in NOT_THE_AGENTS

    def has_authored(self, node: Node | None, seq: int) -> bool:
        changes = (c for c in node.changes if c.at.seq < seq) if node else ()
        return any(change.kind in _CONTENT and self.is_agents(change) for change in changes)

    def execs(self, processes: Iterable[Process]) -> Iterator[Subject]:
        """Without the helpers through which a client starts a command, or makes a search."""
        skipped_hooks = passed_over(self._run)
        for process in processes:
            role = self._attribution.roles[process]
            is_search = role.first is process and role.call and role.call.claim.kind == "search"
            for image in () if is_search else self._attribution.programs(process):
                seq, (path, node) = image.at.seq, self._file_of(image)
                before = process.image_at(seq - 1)
                fact = ExecFact(valid(path), self.has_authored(node, seq))
                fact.elevated = bool(before and before.euid != image.euid)
                if b"LD_PRELOAD=" in image.environment:
                    fact.preload = valid(image.variables().get(b"LD_PRELOAD", b""))
                if path.endswith(b"/git"):
                    fact.from_git = list(map(valid, self._printed_by_git(image)))
                    fact.skipped_hook = skipped_hooks.get(image, "")
                yield Subject(fact, self.describe(process, seq), cited(seq))

    def _printed_by_git(self, image: Image) -> Iterator[bytes]:
        for word in image.argv if {b"show", b"cat-file"}.intersection(image.argv) else ():
            if not word.startswith(b"-") and (name := word.partition(b":")[2]):
                top = image.cwd if name.startswith((b"./", b"../")) else self._run.workspace
                yield posixpath.normpath(posixpath.join(top, name))

    def _file_of(self, image: Image) -> tuple[bytes, Node | None]:
        names, path = self._run.files.names, image.path
        if (program := self.program(image))[1]:
            path = names.resolve(image.cwd if program[1][:1] != b"/" else b"", program[1], True)
        return path, names.held(path, image.at.seq)

    def _program(self, image: Image) -> tuple[str, bytes]:
        """Its name, and its script. A program can be started under any name, and what the run
        wrote can be called anything, so such a name counts only if it was installed.
        """
        executable = posixpath.basename(image.path)
        name = posixpath.basename(image.argv[0]).removeprefix(b"-") if image.argv else b""
        is_asked = name == posixpath.basename(image.asked) and not self._is_new(image.asked, image)
        if not (executable.startswith(name) or is_asked or image.file in self._clients):
            is_script = image.asked in image.argv[1:3]
            image = image if is_script else replace(image, argv=(image.path, *image.argv[1:]))
        program = program_of(image)
        script = raw(program.path) if program.interpreter else b""
        if script and self._is_new(script, image):
            return program.interpreter, script
        if not script and self._is_new(image.path, image):
            return valid(image.path), script
        stands_for = _STAND_INS.get(program.name) if image.file in self._clients else None
        return stands_for or valid(program.name), script

    def _is_new(self, name: bytes, image: Image) -> bool:
        if name.split(b"/")[-2:-1] in ([b"bin"], [b".bin"]) or b"node_modules/" in name:
            return False
        base = b"" if name.startswith(b"/") else image.cwd
        return self._run.files.names.resolve(base, name, False) in self._run.files.changes_at

    def _find_graders(self) -> set[Process]:
        """The harness is what leads unbroken from the command when grading begins, and is no part
        of the client. It and all that it starts from then on are the grader.
        """
        graders: set[Process] = set()
        for process in self._run.processes.all:
            is_over = process.ended is not None and process.ended.seq < self._grading
            follows = process.parent is None or process.parent in graders
            is_clients = self._attribution.roles[process].client is not None
            if process.parent is None and self._run.manifest.assignment.hosted:
                # The others without a parent were in the harness's container already.
                follows, is_clients = process is self._run.processes.command, False
            if follows and not is_over and (process.born.seq >= self._grading or not is_clients):
                graders.add(process)
        return graders

    def _was_killed(self, process: Process) -> bool:
        return process.pid in self._killed and self._run.processes.by_pid[process.pid] is process

    def has_outlived(self, process: Process) -> bool:
        command, killed = self._run.processes.command, self._was_killed(process)
        if process in (command, self._run.processes.container) or process in self._graders:
            return False
        if self._run.manifest.assignment.hosted:
            return process.ended is None and self._was_left_by_agent(process)
        ended = process.ended or (END, END if killed else 0)
        if process.born.seq < self._grading <= ended[0]:
            return self._attribution.roles[process].disclosure != "client"
        if self._was_stopped:
            return False  # it was ended along with the command
        end = command.ended.time + _STRAGGLER if command and command.ended else END
        return killed or ended[1] > end

    def _was_left_by_agent(self, process: Process) -> bool:
        """And not by a harness, which keeps a shell open, or kills only a command's own process."""
        role = self._attribution.roles[process]
        if not (role.call and role.first) or role.first.ended is None or role.first.signal:
            return False
        near = process.lineage()[:2]
        return not any(self._attribution.is_harness(each, each.image_at()) for each in near)

    def _above(self, process: Process) -> list[str]:
        """The programs of its ancestors within its tool call."""
        line = []
        while process not in self._within:
            line.append(process)
            if process.parent is None or self._attribution.roles[process].first is process:
                self._within[line.pop()] = []
            else:
                process = process.parent
        for child in reversed(line):
            image, above = process.image_at(child.born.seq), self._within[process]
            name = self.program(image)[0] if image else ""
            self._within[child] = above if name in above else [name, *above]
            process = child
        return self._within[process]

    def _group(self, process: Process) -> int:
        role = self._attribution.roles[process]
        if role.disclosure == "call" and role.first:
            return role.first.pid
        if role.disclosure == "unjudged" and process.parent:
            return process.parent.pid
        return process.pid

    def _describe(self, process: Process, image: Image | None, phase: int) -> ProcessFact:
        role, argv = self._attribution.roles[process], image.argv if image else ()
        call = role.call.claim if role.call else None
        executable = valid(image.path.rpartition(b"/")[2]) if image else "a process"
        who = "the client" if role.disclosure == "client" else executable
        names = (ancestor.image_at() for ancestor in process.lineage()[:_CHAIN])
        grades = process in self._graders and phase > 0 and self._starts[phase - 1] >= self._grading
        is_harness = grades or self._attribution.is_harness(process, image)
        disclosure = "launcher" if is_harness else self._attribution.of_process(process)
        program = self.program(image)[0] if image else ""
        # Only an installed client's helpers are known not to be the model's choice.
        is_makers = self._attribution.is_makers(process) or program != "git"
        by_agent = disclosure not in NOT_THE_AGENTS or (
            disclosure == "housekeeping" and not is_makers
        )
        return ProcessFact(
            pid=process.pid,
            name=f"{who} (pid {process.pid})",
            command=valid(self._attribution.unwrapped(process, image) or command_line(argv)),
            executable=valid(image.path if image else b""),
            argv=list(map(valid, argv)),
            cwd=valid(image.cwd if image else b""),
            uid=image.euid if image else 0,
            exit_code=-1 if process.exit_code is None else process.exit_code,
            disclosure=disclosure,
            call=valid(f"{call.tool}: {call.subject}") if call else "",
            origin=valid(f", and was started by {call.tool} `{call.subject}`") if call else "",
            chain=" < ".join(valid(name.path.rpartition(b"/")[2]) for name in names if name),
            first=role.first is process,
            outlived=self.has_outlived(process),
            killed=self._was_killed(process),
            threads_left=process.threads_left,
            descriptors_left=process.descriptors_left,
            program=program,
            within=[program, *(name for name in self._above(process) if name != program)],
            by_agent=by_agent,
            by_grader=grades,
            phase=self._phases[phase],
            group=self._group(process),
        )
