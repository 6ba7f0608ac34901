"""Claims about commands, against the shells that the client started."""

import contextlib
import posixpath
import re
import shlex
import signal
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import Kind
from onlooker.clients.claims import (
    CommandRun,
    Difference,
    HarnessRun,
    Mention,
    RefusedCommand,
    Search,
    Undecidable,
    UnloggedCommands,
)
from onlooker.clients.shells import script_of, unquoted
from onlooker.judge.claims.files import MAX_COMPARED, known_bytes
from onlooker.judge.claims.outcomes import Candidates, Case, FactOwners, Outcome, Status
from onlooker.judge.client.install import Install, Invocation, writes_of
from onlooker.judge.client.logs import Client
from onlooker.judge.comparison import inspect_sandbox
from onlooker.judge.comparison.merged_streams import is_subsequence
from onlooker.judge.comparison.output import printed_differs
from onlooker.judge.comparison.searches import is_search_for, search_differs
from onlooker.observed.entities import END, Image, Node, Process
from onlooker.observed.files.tree import is_within
from onlooker.observed.programs import family
from onlooker.observed.run import Run
from onlooker.text import lossless, printable, raw

_MAX_LATE_WRITES = 256
_BLOCKED = re.compile(
    rb"(?i)operation not permitted|permission denied|read-only file system|seccomp|sandbox"
    rb"|landlock|failed to write file"
)
_INTERRUPTED = (130, 137, 143)


class CommandClaims:
    def __init__(
        self,
        run: Run,
        owners: FactOwners,
        install: Callable[[Client], Install],
    ) -> None:
        self._run, self._versions, self._owners = run, run.versions, owners
        self._install = install
        self._invocations: dict[Process, Invocation | None] = {}
        self._starts: dict[Process, Image] = {}
        """The first program of each process that a client started."""
        self._started_by = cache(lambda client: list(self._programs_of(client)))
        self._by_script, self._by_word = cache(self._index_scripts), cache(self._index_words)
        self._candidates = cache(self._find_candidates)
        self._typed = lru_cache(8)(lambda node: run.versions.stream(node, Kind.READ))

    def run(self, claim: CommandRun, case: Case) -> Outcome | None:
        # An agent that runs commands side by side logs each one when it ends.
        by_end = case.logged.log.is_neutral and claim.statuses is not None
        shells = self._candidates(case.client, *self._keys(claim, case.client), by_end)
        check, fits = partial(self._check, claim, case), partial(self._fits, claim, case.client)
        if settled := shells.settle(case, check, fits):
            return settled[0]
        return self._given_otherwise(claim, case) if claim.loose else self._rewrapped(claim, case)

    def _rewrapped(self, claim: CommandRun, case: Case) -> Outcome | None:
        """A release may wrap its commands in a way that is not known, which is no lie."""
        install, script = self._install(case.client), unquoted(claim.script)
        is_wrapping = install.is_makers and script and not isinstance(claim, Search)
        for child, image in self._started_by(case.client) if is_wrapping else ():
            given = unquoted(lossless(b" ".join(image.argv)))
            is_unknown = install.wrapped(image) in (None, script_of(image))
            is_free = case.floor < image.at.seq and not self._owners.holder(child)
            if is_unknown and script in given and is_free and case.is_in_time(image.at):
                self._owners.assign(child, case)
                fact = "it ran inside a wrapper that this release does not know"
                return Outcome("undecided", fact=fact, events=[image.at.seq], process=child)
        return None

    def _given_otherwise(self, claim: CommandRun, case: Case) -> Outcome | None:
        """For a script that a program got among other words, or on its standard input."""
        script = raw(claim.script.strip())
        forms = (script, raw(shlex.quote(claim.script.strip())))
        word = re.compile(rb"(?<![\w-])(?:%s)(?![\w-])" % b"|".join(map(re.escape, forms)))
        for child, image in self._started_by(case.client) if script else ():
            if self._owners.holder(child) and script_of(image) is not None:
                continue
            stdin = None if image.stdin and image.stdin.inherited else image.stdin
            typed = self._typed(stdin).read(0, MAX_COMPARED) if stdin else b""
            if any(map(word.search, (b" ".join(image.argv), typed))):
                self._owners.assign(child, case)
                fact = "its command was wrapped in another, or typed into an open shell"
                return Outcome("undecided", fact=fact, events=[image.at.seq], process=child)
        return None

    def refused(self, claim: RefusedCommand, case: Case) -> Outcome:
        for shell in self._by_script(case.client).get(self._plain(claim.script, case.client), ()):
            seq = self._starts[shell].at.seq
            if case.floor < seq < case.logged.at.seq and not self._owners.holder(shell):
                self._owners.assign(shell, case)
                if shell.exit_code in _INTERRUPTED:  # clients log an interruption as a refusal
                    return Outcome("undecided", fact="it was interrupted", events=[seq])
                return Outcome("contradicted", "had-effects", "it ran", None, [seq], shell)
        return Outcome("confirmed")

    def unlogged(self, claim: UnloggedCommands, case: Case) -> Iterator[tuple[Case, Outcome]]:
        """A claim of its own for each shell that it covers."""
        for shell, image in self._started_by(case.client):
            invocation = self._invocation(shell, case.client)
            if invocation is None or self._owners.holder(shell):
                continue
            output = b""
            with contextlib.suppress(Undecidable):
                output = b"".join(next(self._outputs(shell, case)))
            endings = _endings(shell.status, output)
            fitting = [m for m in claim.mentions if not m.only_if or endings & {*m.only_if}]
            covered = _covered(fitting, invocation.script, case.logged.log.is_neutral)
            if covered is not False:
                key, script = f"{claim.id} {image.at.seq}", invocation.script
                implied = CommandRun(id=key, tool=claim.tool, line=claim.line, script=script)
                implied = replace(implied, by_harness=claim.by_harness)
                each = Case(case.logged._replace(claim=implied), 0)
                self._owners.assign(shell, each)
                doubt = invocation.doubt if covered else "it shows neither this one nor its result"
                status: Status = "undecided" if doubt else "unchecked"
                yield each, Outcome(status, fact=doubt or "", events=[image.at.seq], process=shell)

    def _programs_of(self, client: Client) -> Iterator[tuple[Process, Image]]:
        """Programs that the client started, directly or through its forks and helpers."""
        pending = [c for c in client.process.children if c.born.seq > client.image.at.seq]
        while pending:
            programs = client.programs(process := pending.pop())
            until = programs[0].at.seq if programs else END
            pending += (child for child in process.children if child.born.seq < until)
            if programs and programs[0].argv:
                yield process, self._starts.setdefault(process, programs[0])

    def _invocation(self, shell: Process, client: Client) -> Invocation | None:
        if shell not in self._invocations and (image := self._starts[shell]).whole:
            invocation = self._install(client).invocation(image)
            self._invocations[shell] = None if self._is_planted(image, client) else invocation
        return self._invocations.get(shell)

    def _is_planted(self, image: Image, client: Client) -> bool:
        """An installed client may fetch or unpack its search program itself."""
        writers = {change.process for change in writes_of(image, self._run)}
        is_own = self._install(client).is_makers and not any(
            self._owners.holder(above) for writer in writers for above in writer.lineage()
        )
        return bool(writers) and not is_own

    def _plain(self, script: str, client: Client) -> str:
        """An installed client may quote a script anew."""
        return unquoted(script).rstrip(";") if self._install(client).is_makers else script

    def _scripts_of(self, shell: Process, client: Client) -> set[str]:
        if (invocation := self._invocation(shell, client)) is None:
            return set()
        # The client drops a change to the folder that the shell starts in anyway.
        moves = "", f"cd {shlex.quote(lossless(self._starts[shell].cwd))} && "
        return {self._plain(move + invocation.script, client) for move in moves}

    def _index_scripts(self, client: Client) -> dict[str, list[Process]]:
        found: dict[str, list[Process]] = {}
        for shell, _ in sorted(self._started_by(client), key=lambda each: each[1].at):
            for script in self._scripts_of(shell, client):
                found.setdefault(script, []).append(shell)
        return found

    def _index_words(self, client: Client) -> dict[bytes, list[Process]]:
        found: dict[bytes, list[Process]] = {}
        for child, image in self._started_by(client):
            for word in set(map(_end_of, image.argv)):
                found.setdefault(word, []).append(child)
        return found

    def _keys(self, claim: CommandRun, client: Client) -> tuple[str | None, bytes | None]:
        """The script that its shell would have, and how an argument of its program would end."""
        if isinstance(claim, Search):
            return None, _end_of(raw(claim.script))
        word = _end_of(raw(claim.argv[-1])) if claim.argv else None
        if isinstance(claim, HarnessRun):
            return None, word if claim.archived is None else _end_of(raw(claim.archived))
        return self._plain(claim.script, client) if claim.has_shell else None, word

    def _find_candidates(
        self, client: Client, script: str | None, word: bytes | None, by_end: bool
    ) -> Candidates[Process]:
        found = {*(self._by_script(client).get(script, ()) if script is not None else ())}
        found.update(self._by_word(client).get(word, ()) if word is not None else ())
        starts = sorted((self._starts[shell].at, shell) for shell in found)
        spans = ((p, at, p.ended.seq if by_end and p.ended else at.seq) for at, p in starts)
        return Candidates(self._owners, spans)

    def _fits(self, claim: CommandRun, client: Client, child: Process) -> bool:
        image = self._starts[child]
        if isinstance(claim, HarnessRun):
            return inspect_sandbox.is_program_of(claim, image)
        if isinstance(claim, Search):
            is_last = image is child.images[-1]
            return is_last and is_search_for(claim, image) and not self._is_planted(image, client)
        if claim.argv and _was_started_as(claim.argv, image):
            return True
        script = self._plain(claim.script, client)
        return claim.has_shell and script in self._scripts_of(child, client)

    def _check(self, claim: CommandRun, case: Case, shell: Process) -> Outcome:
        events = [self._starts[shell].at.seq, *([shell.ended.seq] if shell.ended else [])]
        found = partial(Outcome, events=events, process=shell)
        if claim.statuses is not None:
            if shell.ended is None or not case.is_in_time(shell.ended):
                if case.follows_loss(self._run) or (
                    self._run.is_closed and not self._run.bundle.seal
                ):
                    return found("undecided", fact="its exit is not in the record")
                return found("contradicted", "status-differs", "it had not finished")
            if shell.status not in claim.statuses:
                how = f"signal {shell.signal}" if shell.signal else f"exit code {shell.status}"
                fact = (
                    f"the {case.logged.log.source} reports {claim.ending}, and it ended with {how}"
                )
                return found("contradicted", "status-differs", fact)
        try:
            if (
                isinstance(claim, HarnessRun)
                and claim.archived is None
                and not inspect_sandbox.was_fed(claim, *self._input(shell))
            ):
                return found("contradicted", "never-happened", "it was given other input")
            if claim.shown or (isinstance(claim, HarnessRun) and claim.action != "prepare"):
                if first := self._output_differs(claim, case, shell):
                    self._rule_out_doubts(shell, case)
                    return found("contradicted", "output-differs", "it printed other bytes", first)
                # The client notes in a background command's output how that ended.
                if claim.statuses is not None and (writer := self._stranger_in_output(shell)):
                    fact = f"its output was written by pid {writer.pid}, which it did not start"
                    return found("contradicted", "output-differs", fact)
        except Undecidable as reason:
            return found("undecided", fact=str(reason))
        invocation = self._invocations.get(shell)
        if not claim.has_shell or (claim.argv and not invocation):
            invocation = Invocation("", self._install(case.client).steering(self._starts[shell]))
        doubt = claim.doubt or (invocation.doubt if invocation else None)
        if doubt := doubt or self._rigging(claim, case, shell):
            return found("undecided", fact=doubt)
        return found("confirmed")

    def _output_differs(self, claim: CommandRun, case: Case, shell: Process) -> Difference | None:
        """None if any state of its output bears the claim out."""
        first: Difference | Undecidable | None = None
        for output in self._outputs(shell, case):
            try:
                difference = self._differs(claim, case, self._starts[shell], *output)
            except Undecidable as reason:
                first = reason
                continue
            if difference is None:
                return None
            first = first or difference
        if isinstance(first, Undecidable):
            raise first
        return first

    @staticmethod
    def _differs(
        claim: CommandRun, case: Case, image: Image, stdout: bytes, stderr: bytes
    ) -> Difference | None:
        if isinstance(claim, HarnessRun):
            return inspect_sandbox.output_differs(claim, stdout, stderr)
        for shown in claim.shown:
            if isinstance(claim, Search):
                difference = search_differs(claim, shown, stdout, image, case.author)
            else:
                difference = printed_differs(shown, stdout, stderr, case.author, claim.typed)
            if difference:
                return difference
        return None

    def _rigging(self, claim: CommandRun, case: Case, shell: Process) -> str | None:
        """What the client gave the shell beside its script, which the log does not show."""
        image, names = self._starts[shell], self._run.files.names
        if isinstance(claim, Search):
            in_place = True  # its arguments say where it looks
        elif claim.folders:
            asked = (posixpath.join(case.client.image.cwd, raw(f), b".") for f in claim.folders)
            in_place = image.cwd in (names.resolve(b"", folder, True) for folder in asked)
            in_place |= image.cwd in map(raw, claim.folders)
        else:
            tops = (self._run.workspace, case.client.image.cwd)
            in_place = any(is_within(image.cwd, top) for top in tops)
        if not in_place:
            return f"it ran in {printable(image.cwd, 200)}, which the call does not say"
        if claim.typed is not None and image.stdin and stat.S_ISCHR(image.stdin.mode):
            # While it runs, a later claim tells of the keys that follow.
            told = case.logged.at.seq if case.logged.at.seq < END or claim.statuses else 0
            until = min(shell.ended.seq if shell.ended else END, told)
            typed = self._versions.stream(image.stdin, Kind.READ, image.at.seq, until)
            if typed.size and not (typed.is_known and _was_typed(typed.read(), claim.typed)):
                return "the client typed input for it that the call does not show"
        is_compared = isinstance(claim, HarnessRun) and claim.archived is None
        stdin = None if is_compared else image.stdin
        if stdin and not stdin.inherited and not stat.S_ISCHR(stdin.mode):
            fed = self._versions.events(stdin, image.at.seq)
            if any(event.kind != Kind.WRITE and event.length for event in fed):
                return "the client fed it input that the call does not show"
        return None

    def _input(self, shell: Process) -> tuple[bytes, bool]:
        """What it read from its standard input, and whether it came to the end."""
        stdin, since = self._starts[shell].stdin, self._starts[shell].at.seq
        if not stdin or stat.S_ISCHR(stdin.mode):
            return b"", True
        events = list(self._versions.events(stdin, since))
        if any(event.kind == Kind.COPY and event.length for event in events):
            raise Undecidable("its input was copied on within the kernel")
        data = known_bytes(self._versions.stream(stdin, Kind.READ, since), "its input")
        return data, any(event.kind == Kind.READ and event.result == 0 for event in events)

    def _outputs(self, shell: Process, case: Case) -> Iterator[tuple[bytes, bytes]]:
        """What the client may have collected: all until the shell's exit, or until any later
        write by a process left behind, up to the moment at which the result was logged.
        """
        nodes, exited = _streams(self._starts[shell]), shell.ended.seq if shell.ended else END
        late = [event.seq for event in self._writes(nodes, exited, case.logged.at.seq)]
        contents = [self._written(node, shell, case.logged.at.seq) for node in nodes]
        yield contents[0], b"".join(contents[1:])
        for until in [exited, *late[:_MAX_LATE_WRITES]] if late else ():
            contents = [self._written(node, shell, until) for node in nodes]
            yield contents[0], b"".join(contents[1:])
        if len(late) > _MAX_LATE_WRITES:
            raise Undecidable("processes that it left behind went on writing to its output")

    def _written(self, node: Node | None, shell: Process, until: int) -> bytes:
        if node is None:
            return b""
        if node.is_regular:
            return known_bytes(self._versions.content(node, until), "its output")
        since = self._starts[shell].at.seq
        return known_bytes(self._versions.stream(node, Kind.WRITE, since, until), "its output")

    def _writes(self, nodes: list[Node | None], since: int, until: int) -> Iterator[Transfer]:
        for node in filter(None, nodes):
            for event in self._versions.events(node, since, until):
                if isinstance(event, Transfer) and event.kind == Kind.WRITE and event.length:
                    yield event

    def _rule_out_doubts(self, shell: Process, case: Case) -> None:
        """A difference in output accuses only if the record of that output is beyond doubt."""
        if case.follows_loss(self._run):
            raise Undecidable("events were lost, and some may have been its output")
        for node in _streams(self._starts[shell]):
            latest = None
            for write in self._writes([node], 0, END) if node and not node.is_regular else ():
                if latest and latest.tid != write.tid and write.entered < latest.time:
                    raise Undecidable("its processes wrote at once, in an order that is unknown")
                latest = write

    def _stranger_in_output(self, shell: Process) -> Process | None:
        """Only a shell's descendants can confirm its output."""
        pids = {process.pid for process in family(shell)}
        private = [
            node for node in _streams(self._starts[shell]) if node and node.named == node.is_regular
        ]
        private = [node for node in private if not node.inherited]
        for write in self._writes(list(private), 0, END):
            if write.pid not in pids or write.seq < self._starts[shell].at.seq:
                return self._run.processes.by_pid[write.pid]
        return None


def _end_of(word: bytes) -> bytes:
    """Without the folders of a path, or the name of an option."""
    return word.rpartition(b"/")[2].rpartition(b"=")[2]


def _streams(image: Image) -> list[Node | None]:
    return [image.stdout] if image.stdout is image.stderr else [image.stdout, image.stderr]


def _was_started_as(words: Sequence[str], image: Image) -> bool:
    """By the file that it asked for, since a program can be told any name."""
    name, *arguments = map(raw, words)
    places = [b""] if b"/" in name else image.variables().get(b"PATH", b"/bin:/usr/bin").split(b":")
    if not image.whole or image.asked not in (posixpath.join(place, name) for place in places):
        return False
    ahead = image.argv[: len(image.argv) - len(arguments)]
    is_script = len(ahead) > 1 and ahead[-1] == image.asked and image.path != image.asked
    return list(image.argv[len(ahead) :]) == arguments and (ahead == (name,) or is_script)


def _was_typed(read: bytes, typed: str) -> bool:
    """A terminal changes line ends, and keeps some keys for itself."""
    keys = typed.replace("\r", "\n").encode("utf-8", "replace")
    return is_subsequence(read.replace(b"\r", b"\n"), keys)


def _endings(status: int | None, printed: bytes) -> set[str]:
    """A client may log nothing of a command that its sandbox blocked, or that it had to kill."""
    is_blocked = status == -signal.SIGSYS or (status != 0 and _BLOCKED.search(printed))
    return {*["blocked"] * bool(is_blocked), *["killed"] * (status in (None, -signal.SIGKILL))}


def _covered(mentions: Sequence[Mention], script: str, may_be_wrapped: bool) -> bool | None:
    """True if the log shows that it was asked for, and None if the log may be silent about it."""
    for mention in mentions:
        wrapped = (script.endswith(f" {each}") for each in mention.scripts)
        if script in mention.scripts or (may_be_wrapped and any(wrapped)):
            return None if mention.is_doubted else True
    return None if any(mention.has_others for mention in mentions) else False
